"""Apple's Core ML. Its times are estimates from the compute plan."""

from collections.abc import Mapping
from typing import Any

from inspector.backends.record import Backend, Numerics, Reading


def _precision_in(specs: Mapping[str, bytes]) -> str:
    return "float32" if specs.get("model_compute_precision") == b"float32" else "float16"


def _partitioners(name: str) -> list[Any]:
    from executorch.backends.apple.coreml.partition import CoreMLPartitioner

    return [CoreMLPartitioner()]


def _quantizer(name: str) -> Any:
    from coremltools.optimize.torch.quantization.quantization_config import LinearQuantizerConfig
    from executorch.backends.apple.coreml.quantizer import CoreMLQuantizer

    scheme = {"quantization_scheme": "symmetric", "weight_per_channel": True}
    return CoreMLQuantizer(LinearQuantizerConfig.from_dict({"global_config": scheme}))


BACKEND = Backend(
    "CoreMLBackend",
    Numerics(narrower=("float16",)),
    _precision_in,
    recognizes=lambda event: event.has_json_metadata,
    read_event=lambda event: Reading("estimate", "ns"),
    name="coreml",
    partitioners=_partitioners,
    quantizers={"int8": _quantizer},
    library="coremldelegate",
)
