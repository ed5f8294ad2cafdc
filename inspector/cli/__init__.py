"""The command line: arguments in, the public API, text out."""
