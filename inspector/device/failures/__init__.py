"""Reads what ExecuTorch printed when it failed, and turns it into findings. Needs no torch."""
