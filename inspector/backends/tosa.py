"""Arm's TOSA."""

from inspector.backends.arm import NUMERICS, reports
from inspector.backends.record import Backend

BACKEND = Backend("TOSABackend", NUMERICS, origins_in=reports.origins_in)
