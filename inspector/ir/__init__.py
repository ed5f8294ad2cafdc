"""The graph as plain records, where its nodes come from, and its control flow."""
