"""Arm's TOSA, which runs here on Arm's reference model."""

from inspector.backends.arm import NUMERICS, lowering, reports
from inspector.backends.record import Backend


def _set_up_runtime() -> None:
    BACKEND.check_installed()
    from inspector.backends.arm.reference_model import register

    register(BACKEND.identifier)


BACKEND: Backend = Backend(
    "TOSABackend",
    NUMERICS,
    origins_in=reports.origins_in,
    name="tosa",
    runs_on_desktop=True,
    requires=("tosa_serializer", "tosa_reference_model"),
    extra="tosa",
    set_up_runtime=_set_up_runtime,
    partitioners=lowering.tosa_partitioners,
    quantizers={"int8": lowering.tosa_quantizer},
    returns_quantized=True,
)
