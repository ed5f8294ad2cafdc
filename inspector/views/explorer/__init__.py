"""The data of the explorer's tabs."""
