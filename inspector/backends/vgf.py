"""Arm's VGF, which runs a TOSA graph on Vulkan."""

from inspector.backends.arm import NUMERICS, reports
from inspector.backends.record import Backend

BACKEND = Backend(
    "VgfBackend", NUMERICS, origins_in=reports.origins_in, returns_quantized=True, library="vgf_backend"
)
