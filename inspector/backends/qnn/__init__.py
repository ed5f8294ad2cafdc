"""Qualcomm's QNN. An event starts at 0 and ends at its value, whose unit may be in its name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from inspector.backends.qnn import lowering
from inspector.backends.record import (
    BACKEND_TICKS,
    Backend,
    Identifiers,
    InnerEvent,
    Numerics,
    Reading,
    mapped_nodes,
)
from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.ir.graph import Node

_UNITS = {" (us)": "us", " (bytes)": "bytes", " (count)": "count", " (cycles)": "cycles"}
_GPU = 1
# Its precisions that keep the graph's float32: that one itself, and the default, "user provided".
_GPU_FLOAT32 = (0, 3)


def _unit_of(event: InnerEvent) -> str | None:
    return next((unit for suffix, unit in _UNITS.items() if event.name.endswith(suffix)), None)


def _operator_of(name: str) -> str:
    """`aten_add_tensor` for "aten_add_tensor:OpId_248 (cycles)". It is the name of the node."""
    return name.partition("OpId_")[0].rstrip(": ")


def _nodes_named(name: str, identifiers: Identifiers, nodes: Sequence[Node]) -> Sequence[Node]:
    """The delegate map is empty unless tensors are logged."""
    return mapped_nodes(name, identifiers, nodes) or [
        each for each in nodes if each.name == _operator_of(name)
    ]


def _options_in(specs: Mapping[str, bytes]) -> Table | None:
    spec = specs.get("qnn_compile_spec")
    return Flatbuffer("The program's QNN spec", memoryview(spec), "Export it again.").root() if spec else None


def _logs_inside(specs: Mapping[str, bytes]) -> bool:
    options = _options_in(specs)
    return bool(options and options.scalar(5, "?", False))


def _precision_in(specs: Mapping[str, bytes]) -> str:
    """Only the GPU can be told to compute in float32. The HTP has no float wider than float16."""
    options = root.table(1) if (root := _options_in(specs)) else None
    gpu = options.table(2) if options and options.scalar(0, "i") == _GPU else None
    return "float32" if gpu and gpu.scalar(1, "i") in _GPU_FLOAT32 else "float16"


BACKEND = Backend(
    "QnnBackend",
    Numerics("float16", narrower=(), fixed_point=True, fuses_clamps=True, softmax_error=2.0**-8),
    _precision_in,
    folds_quantization=True,
    recognizes=lambda event: bool(_unit_of(event)) and (event.starts_at_zero or not event.within_call),
    read_event=lambda event: Reading("value", _unit_of(event) or BACKEND_TICKS),
    operator_of=_operator_of,
    is_operator=lambda name: "OpId_" in name,
    nodes_named=_nodes_named,
    name="qnn",
    runs_on_desktop=True,
    set_up=lowering.set_up,
    set_up_runtime=lowering.load_libraries,
    partitioners=lowering.partitioners,
    quantizers={"int8": lowering.quantizer},
    lowering=lowering.edge_options,
    logs_inside=_logs_inside,
    library="qnn_executorch_backend",
)
