"""Arm's Ethos-U."""

from inspector.backends.arm import NUMERICS, reports
from inspector.backends.record import Backend

BACKEND = Backend("EthosUBackend", NUMERICS, origins_in=reports.origins_in)
