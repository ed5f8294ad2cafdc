"""Compares two builds of a model."""
