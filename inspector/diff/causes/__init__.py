"""Guesses at why a tensor differs. Each module proposes hypotheses, and only `confirm` accepts one."""
