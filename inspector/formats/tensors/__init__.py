"""Tensors as files hold them."""
