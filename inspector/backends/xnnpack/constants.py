"""Where an XNNPACK delegate keeps its constants, and in which forms."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from inspector.backends.record import Form, permuted
from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.formats.program_data import Constant, raw_bytes
from inspector.formats.tensors.stored import StoredTensor
from inspector.ir.graph import Graph, Node, Ref

if TYPE_CHECKING:
    from torch import Tensor

# The magic, the header's length, where the graph starts, its length, and where the constants start.
_HEADER = struct.Struct("<4x4sHIII")
_VALUES_SLOT, _CONSTANTS_SLOT = 2, 8
# The tags of `XNNQuantizedTensorValue`, `PerTensorQuant` and `PerTokenDynamicQuant` in their unions.
_QUANTIZED_VALUE, _PER_TENSOR, _DYNAMIC = 2, 2, 3
# By the tags of `PerChannelQuant` and `PerChannelGroupQuant`: the slot and the dtype of their scales.
_STORED_SCALES = {1: (2, "float32"), 4: (4, "bfloat16")}
_DTYPES = {
    1: "float32",
    2: "float16",
    14: "bfloat16",
    4: "uint8",
    **dict.fromkeys((3, 6), "int8"),
    **dict.fromkeys((5, 7, 12), "int32"),
    **dict.fromkeys((8, 10), "int4"),
}
# By rank, the likeliest first. Convolutions are channels-last, and depthwise ones have the outputs last.
_ORDERS: dict[int, list[tuple[int, ...]]] = {
    2: [(0, 1), (1, 0)],
    3: [(0, 2, 1), (1, 2, 0), (0, 1, 2)],
    4: [(0, 2, 3, 1), (1, 2, 3, 0), (0, 1, 2, 3)],
}
_MAX_HOPS = 4


def _graph_in(data: StoredTensor) -> tuple[Table | None, int]:
    """The delegate's own graph, and where its constants start."""
    magic, _, start, length, constants = _HEADER.unpack(bytes(data.data[: _HEADER.size]).ljust(_HEADER.size))
    if magic != b"XH00":
        return None, 0
    content = data.data[start : start + length]
    return Flatbuffer(data.source.name, content, "Copy the program again.").root(), constants


def stored_constants(data: StoredTensor, named: Callable[[str], StoredTensor | None]) -> list[StoredTensor]:
    return [each for each in _entries(data, named) if each]


def _entries(data: StoredTensor, named: Callable[[str], StoredTensor | None]) -> list[StoredTensor | None]:
    """The table of constants, which the graph's values refer to by position."""
    graph, constants = _graph_in(data)
    found = (
        named(key)
        if (key := entry.string(2))
        else raw_bytes(data.source, data.offset + constants + entry.scalar(0, "Q"), entry.scalar(1, "Q"))
        for entry in (graph.tables(_CONSTANTS_SLOT) if graph else ())
    )
    return [each if each and each.byte_length and not each.flaw else None for each in found]


def described_constants(
    data: StoredTensor, named: Callable[[str], StoredTensor | None]
) -> list[Constant] | None:
    """Each weight with its dtype and sizes, in the order of use. `None` if the data has another format."""
    graph, _ = _graph_in(data)
    if graph is None:
        return None
    entries, found = dict(enumerate(_entries(data, named))), []
    for holder in graph.tables(_VALUES_SLOT):
        value, scales = holder.required(1, "a value"), None
        if holder.scalar(0, "B") == _QUANTIZED_VALUE:
            value, scales = value.required(0, "a value"), _scales_of(value, entries)
        if stored := entries.get(value.scalar(3, "I")):
            dtype = _DTYPES.get(value.scalar(0, "H"), "unknown")
            unpack = _unpacked_bytes if dtype == "int4" else bytes
            found.append(Constant(stored, dtype, value.dimensions(2, "I"), scales, unpack))
    return found


def _scales_of(quantized: Table, entries: Mapping[int, StoredTensor | None]) -> Constant | None:
    kind, parameters = quantized.scalar(1, "B"), quantized.table(2)
    if kind not in _STORED_SCALES or parameters is None:
        return None
    slot, dtype = _STORED_SCALES[kind]
    stored = entries.get(parameters.scalar(slot, "I"))
    return Constant(stored, dtype, (parameters.scalar(slot + 1, "I"),)) if stored else None


def _unpacked_bytes(packed: bytes) -> bytes:
    return bytes((half - 8) % 256 for byte in packed for half in (byte & 15, byte >> 4))


def forms_of(graph: Graph, name: str) -> list[Form]:
    readers, meta = graph.consumers.get(name, []), graph.tensors.get(name)
    roles = {key.rstrip("s") for node in readers for key, value in node.args if value == Ref(name)}
    if meta is None or "zero_point" in roles or _is_folded(graph, name):
        return []
    # An integer kernel holds its bias in steps of its input's scale times its weight's.
    if "bias" in roles and any(_is_integer_kernel(graph, node) for node in readers):
        return []
    rank = len(meta.sizes)
    forms = [permuted(order) for order in _ORDERS.get(rank, [tuple(range(rank))])]
    if "scale" in roles:
        return [
            Form(lambda scales: scales.bfloat16(), lambda stored: stored),
            Form(lambda s: s.float(), lambda s: s),
        ]
    if any((node.arg("quant_min"), node.arg("quant_max")) == (-8, 7) for node in readers) and rank == 2:
        return [Form(_packed, _unpacked)]
    return forms


def _is_integer_kernel(graph: Graph, node: Node) -> bool:
    maker = graph.producers.get(node.inputs[0])
    return maker is not None and maker.op == "quantized_decomposed.dequantize_per_tensor.default"


def _is_folded(graph: Graph, name: str) -> bool:
    """A batch norm is folded into the weight and the bias of the layer before it."""
    for _ in range(_MAX_HOPS):
        readers = graph.consumers.get(name)
        if not readers or not readers[0].outputs:
            return False
        if "batch_norm" in readers[0].op:
            return True
        if readers[0].base_op not in ("convolution", "linear", "addmm", "permute_copy"):
            return False
        name = readers[0].outputs[0]
    return False


def _packed(weight: Tensor) -> Tensor:
    """Two 4-bit values to a byte, the first in the low half."""
    unsigned = (weight + 8).byte()[:, : weight.shape[1] // 2 * 2]
    return unsigned[:, 1::2] << 4 | unsigned[:, ::2]


def _unpacked(stored: Tensor) -> Tensor:
    halves = stored.repeat_interleave(2, 1)
    halves[:, ::2] &= 15
    halves[:, 1::2] >>= 4
    return halves.char() - 8


def activation_scales(data: StoredTensor) -> tuple[list[float], bool]:
    """The fixed scales of the delegate's activations, and whether it also chooses some as it runs."""
    graph, _ = _graph_in(data)
    values = graph.tables(_VALUES_SLOT) if graph else ()
    quantized = [
        table for each in values if each.scalar(0, "B") == _QUANTIZED_VALUE and (table := each.table(1))
    ]
    fixed = (each.table(2) for each in quantized if each.scalar(1, "B") == _PER_TENSOR)
    return [each.scalar(0, "f") for each in fixed if each], any(
        each.scalar(1, "B") == _DYNAMIC for each in quantized
    )
