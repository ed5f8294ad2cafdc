"""Qualcomm's QNN. An event starts at 0 and ends at its value, whose unit may be in its name."""

from __future__ import annotations

from collections.abc import Mapping

from inspector.backends.record import BACKEND_TICKS, Backend, InnerEvent, Numerics, Reading
from inspector.formats.flatbuffer import Flatbuffer

_UNITS = {" (us)": "us", " (bytes)": "bytes", " (count)": "count"}
_GPU, _GPU_FLOAT32 = 1, 0


def _unit_of(event: InnerEvent) -> str | None:
    return next((unit for suffix, unit in _UNITS.items() if event.name.endswith(suffix)), None)


def _precision_in(specs: Mapping[str, bytes]) -> str | None:
    """Only the GPU can be told to compute in float32. The HTP has no float wider than float16."""
    if "qnn_compile_spec" not in specs:
        return None
    spec = Flatbuffer("The program's QNN options", memoryview(specs["qnn_compile_spec"]), "Export it again.")
    options = spec.root().table(1)
    gpu = options.table(2) if options and options.scalar(0, "i") == _GPU else None
    return "float32" if gpu and gpu.scalar(1, "i") == _GPU_FLOAT32 else "float16"


BACKEND = Backend(
    "QnnBackend",
    Numerics("float16", narrower=(), fixed_point=True, fuses_clamps=True),
    _precision_in,
    folds_quantization=True,
    recognizes=lambda event: bool(_unit_of(event)) and (event.starts_at_zero or not event.within_call),
    read_event=lambda event: Reading("value", _unit_of(event) or BACKEND_TICKS),
)
