"""Which nodes each instruction ran, and which value each logged tensor is."""
