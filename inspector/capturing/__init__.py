"""Lowers a model and writes its files: a traced run, or a bundle of test cases."""
