"""How a comparison of two builds is shown."""
