"""All that exports, lowers or runs a model. It trusts the model that it is given."""
