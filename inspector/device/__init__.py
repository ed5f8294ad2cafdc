"""Runs a program. No other folder does, and no other folder reads the runtime's messages."""
