"""Apple's Core ML. Its times are estimates from the compute plan."""

from collections.abc import Mapping

from inspector.backends.record import Backend, Numerics, Reading


def _precision_in(specs: Mapping[str, bytes]) -> str:
    return "float32" if specs.get("model_compute_precision") == b"float32" else "float16"


BACKEND = Backend(
    "CoreMLBackend",
    Numerics(narrower=("float16",)),
    _precision_in,
    recognizes=lambda event: event.has_json_metadata,
    read_event=lambda event: Reading("estimate", "ns"),
)
