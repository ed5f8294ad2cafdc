"""Shrinks a failure to the nodes that cause it."""
