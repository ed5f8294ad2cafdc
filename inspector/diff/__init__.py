"""Compares the tensors that a device logged with a replay of the graph, and names the cause."""
