"""Arm's Ethos-U. Its compiler, Vela, starts from TOSA, so TOSA stands in for its numbers."""

from inspector.backends.arm import NUMERICS, lowering, reports
from inspector.backends.record import Backend

_MACS = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}

BACKEND = Backend(
    "EthosUBackend",
    NUMERICS,
    origins_in=reports.origins_in,
    estimates_in=reports.estimates_in,
    reports_of=lambda partitioner: getattr(partitioner, "reports", dict)(),
    targets=tuple(f"ethos-{family}-{count}" for family, counts in _MACS.items() for count in counts),
    requires=("tosa_serializer", "ethosu"),
    extra="ethos-u",
    partitioners=lowering.ethos_u_partitioners,
    quantizers={"int8": lowering.ethos_u_quantizer},
    returns_quantized=True,
    library="executorch_delegate_ethos_u",
)
