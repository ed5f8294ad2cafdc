"""Finds which weight of the record each constant of a program is. A program keeps no names."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from inspector.formats.program_data import Constant
from inspector.formats.tensors.stored import StoredTensor, item_size
from inspector.ir.graph import Node
from inspector.mapping.method import Method, computing_nodes

T = TypeVar("T")
SAMPLE = 32
# A weight reaches its layer through at most this many nodes that dequantize or rearrange it.
_MAX_HOPS = 4


@dataclass(frozen=True)
class WeightPlace:
    """`module` and `source` are those of the layer that reads the weight."""

    name: str | None = None
    module: str | None = None
    source: str | None = None


def ends_of(constant: Constant) -> tuple[bytes, bytes]:
    """The first and the last `SAMPLE` elements."""
    data, length = constant.stored.data, SAMPLE * item_size(constant.dtype)
    return constant.unpack(bytes(data[:length]))[:length], constant.unpack(bytes(data[-length:]))[-length:]


def places_of(constants: Sequence[Constant], method: Method, nodes: Sequence[Node]) -> list[WeightPlace]:
    """For the constants of one instruction, which ran these nodes."""
    weights = _weights_read(method, nodes)
    found: dict[int, WeightPlace] = {}
    for key_of in (_by_ends, _by_corners, _by_length):
        open_weights = [each for each in weights if each[1] not in found.values()]
        theirs = _grouped(key_of, open_weights)
        ours = _grouped(key_of, [(each, at) for at, each in enumerate(constants) if at not in found])
        for key, positions in ours.items():
            # Equal content may be shared by any number. Equal length alone proves nothing unless all pair up.
            if key in theirs and (key_of is not _by_length or len(theirs[key]) == len(positions)):
                found |= zip(positions, theirs[key], strict=False)
    whole = method.describe(nodes)
    places: list[WeightPlace] = []
    for at, constant in enumerate(constants):
        if at in found:
            places.append(found[at])
        elif at - 1 in found and len(constant.sizes) == 1 and constant.sizes[0] in constants[at - 1].sizes:
            # The bias that a folded batch norm gives to the layer before it.
            places.append(WeightPlace(None, places[-1].module, places[-1].source))
        else:
            places.append(WeightPlace(None, whole.module, whole.source))
    return places


def _grouped(
    key_of: Callable[[Constant], Hashable], items: Sequence[tuple[Constant, T]]
) -> dict[Hashable, list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for constant, item in items:
        groups.setdefault(key_of(constant), []).append(item)
    return groups


def _by_ends(constant: Constant) -> Hashable:
    return math.prod(constant.sizes), ends_of(constant)


def _by_corners(constant: Constant) -> Hashable:
    """The first and the last element stay in place however a backend permutes the dimensions."""
    (first, last), size = ends_of(constant), item_size(constant.dtype)
    return math.prod(constant.sizes), first[:size], last[-size:]


def _by_length(constant: Constant) -> Hashable:
    """For a weight whose values a backend changed, by folding a batch norm or by quantizing a bias."""
    return tuple(sorted(size for size in constant.sizes if size != 1))


def _weights_read(method: Method, nodes: Sequence[Node]) -> list[tuple[Constant, WeightPlace]]:
    program, found = method.program, {}
    for node in nodes:
        for value in node.inputs:
            stored = program.weights.get(value) if value in program.weight_names else None
            if isinstance(stored, StoredTensor) and not stored.flaw and value not in found:
                origin = method.origins[_layer_of(method, node)]
                place = WeightPlace(program.weight_names[value], origin.module, origin.source)
                found[value] = Constant(stored, stored.dtype, stored.sizes), place
    return list(found.values())


def _layer_of(method: Method, node: Node) -> Node:
    for _ in range(_MAX_HOPS):
        readers = method.program.graph.consumers.get(node.outputs[0]) if node.outputs else None
        if not readers or (node in computing_nodes([readers[0], node]) and "quantize" not in node.base_op):
            break
        node = readers[0]
    return node
