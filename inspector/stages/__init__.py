"""In which step, from the float model to the device, a difference arose."""
