"""Runs a data set through every stage of a model."""
