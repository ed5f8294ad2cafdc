"""Evaluates recorded graph nodes with torch."""
