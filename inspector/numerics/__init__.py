"""Metrics, the rounding allowance, and the judgment of one tensor against its replay."""
