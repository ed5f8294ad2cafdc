"""Metrics, the rounding allowance, culprits and the verdict."""
