"""Where the bytes of a program and its data files are. Nothing here imports torch or reads a weight whole."""
