"""A dump of several runs: which inputs each had, and the state that one leaves to the next."""
