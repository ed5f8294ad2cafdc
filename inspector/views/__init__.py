"""Results as tables, terminal text, JSON and the data that the explorer shows."""
