"""What Arm's backends share. TOSA, VGF and Ethos-U all start from a TOSA graph."""

from inspector.backends.record import Numerics

# TOSA computes in the graph's own dtypes, and requantizes with an integer multiplier and a shift.
NUMERICS = Numerics(narrower=(), fixed_point=True)
