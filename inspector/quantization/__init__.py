"""What quantizing cost a model's output, layer by layer."""
