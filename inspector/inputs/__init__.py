"""The inputs of a run: the forms in which users give them, and the files in which they are found."""
