"""Takes a model through export, quantization, lowering, a run and the diff, and lists all that blocks it."""
