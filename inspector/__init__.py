"""Find the line of a PyTorch model that is wrong or slow under ExecuTorch."""
