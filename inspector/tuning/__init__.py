"""Searches for a faster or smaller program with the same outputs. docs/tuning.md describes the search."""
