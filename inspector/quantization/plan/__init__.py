"""The cheapest set of layers to give more bits, for a target or within a budget."""
