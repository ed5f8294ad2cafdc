"""Small models with a planted fault."""
