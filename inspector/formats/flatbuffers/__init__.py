"""Reads and writes flatbuffers without generated code."""
