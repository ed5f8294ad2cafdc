"""Which graph value each logged tensor is, decided by structure."""
