"""The kernels outside any delegate. They compute in the tensor's own dtype."""

from inspector.backends.record import Backend, Numerics

PORTABLE = "portable"

BACKEND = Backend(PORTABLE, Numerics(narrower=()), name=PORTABLE)
