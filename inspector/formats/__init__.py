"""One reader for each file format: bytes in, frozen records out. Nothing is executed."""
