"""Time and memory for each instruction, node, module and backend."""
