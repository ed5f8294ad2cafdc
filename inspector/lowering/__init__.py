"""Exports, quantizes and lowers a model. It trusts the model that it is given."""
