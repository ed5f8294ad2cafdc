"""Language models: from a prompt to the token, the layer and the line."""
