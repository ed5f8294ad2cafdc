"""The scores of a data set at each stage, as records that merge."""
