"""Runs the test cases of a bundle."""
