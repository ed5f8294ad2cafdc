"""A method as a list of layers, in terms that do not depend on node names or on how it was lowered."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from inspector.backends.portable import PORTABLE
from inspector.backends.weights import weights_in_delegate
from inspector.formats.captured_runs import digest
from inspector.formats.program import Plan, PlannedTensor, ValueList
from inspector.formats.program_data import ProgramData
from inspector.formats.tensors.stored import StoredTensor
from inspector.ir.graph import Graph, Node, Ref, refs_in
from inspector.mapping.instructions import map_instructions
from inspector.mapping.method import Method

# These change no value, and come and go with the way in which a model is exported.
_IDENTITIES = ("clone", "_clone_dim_order", "alias_copy", "alias", "detach_copy", "lift_fresh_copy")
Attributes = tuple[tuple[str, Any], ...]


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    stored: StoredTensor
    # How it is quantized, such as "int8 per channel", or else its dtype.
    scheme: str

    @property
    def is_quantized(self) -> bool:
        return self.scheme != self.stored.dtype

    @cached_property
    def content(self) -> Hashable:
        return self.stored.dtype, self.stored.sizes, digest(self.stored.data)


@dataclass(eq=False)
class ComparedLayer:
    """One ATen node with all that it was decomposed into. Without a record, one instruction."""

    op: str
    module: str | None = None
    source: str | None = None
    aten_node: str | None = None
    instruction: int | None = None
    # The text of its source line, which survives when lines are added above it.
    line: str = ""
    decomposition: tuple[str, ...] = ()
    attributes: Attributes = ()
    weights: list[Weight] = field(default_factory=list)
    # Each is a layer, or the position of an input of the method.
    inputs: list[ComparedLayer | int] = field(default_factory=list)
    input_shapes: list[Hashable] = field(default_factory=list)
    # How each input, and then each result, is quantized; and with which scales and zero points.
    input_schemes: list[str] = field(default_factory=list)
    output_schemes: list[str] = field(default_factory=list)
    scales: list[Attributes] = field(default_factory=list)
    backends: frozenset[str] = frozenset()

    @cached_property
    def content(self) -> Hashable:
        """What it computes from its inputs. Attributes go by their text, under which NaN equals itself."""
        return self.op, repr(self.attributes), frozenset(each.content for each in self.weights)


# Telling weights apart reads them all, so a method's layers are kept for as long as the method is.
_known_layers: WeakKeyDictionary[Method, list[ComparedLayer]] = WeakKeyDictionary()


def layers_in_record(method: Method) -> list[ComparedLayer]:
    """In execution order. The last one stands for the method's outputs."""
    if method not in _known_layers:
        _known_layers[method] = _GraphReader(method).layers
    return _known_layers[method]


class _GraphReader:
    def __init__(self, method: Method) -> None:
        self._method, self._program, self._graph = method, method.program, method.program.graph
        self._rows = {node.name: row for row in map_instructions(method) for node in row.nodes}
        self._makers: dict[str, ComparedLayer | int] = {
            each.name: at for at, each in enumerate(self._program.user_inputs)
        }
        groups: dict[Hashable, list[Node]] = {}
        for node in self._graph.nodes:
            if any(value in self._graph.tensors for value in node.outputs) and not _is_passed_through(node):
                origin = method.origins[node]
                groups.setdefault((origin.aten_node or node, origin.module), []).append(node)
        self.layers = list(map(self._layer, groups.values()))
        for layer, nodes in zip(self.layers, groups.values(), strict=True):
            self._connect(layer, [value for node in nodes for value in node.inputs])
        self.layers.append(ComparedLayer("outputs", ""))
        self._connect(self.layers[-1], list(refs_in(self._program.user_outputs)))

    def _layer(self, nodes: Sequence[Node]) -> ComparedLayer:
        origin, results = self._method.origins[nodes[-1]], [v for node in nodes for v in node.outputs]
        rows = [self._rows[node.name] for node in nodes if node.name in self._rows]
        readers = (reader for value in results for reader in self._graph.consumers.get(value, ()))
        quantizers = [reader for reader in readers if reader.base_op.startswith("quantize_per_tensor")]
        layer = ComparedLayer(
            *(origin.aten_op, origin.module, origin.source, origin.aten_node),
            instruction=rows[0].instruction if rows else None,
            line=origin.frame.text if origin.frame else "",
            decomposition=tuple(node.op for node in nodes),
            attributes=tuple(each for node in nodes for each in _literals(node)),
            output_schemes=list(dict.fromkeys(map(_scheme, quantizers))),
            scales=list(dict.fromkeys(tuple(_literals(each)) for each in quantizers)),
            backends=frozenset(row.backend for row in rows),
        )
        self._makers |= dict.fromkeys(results, layer)
        return layer

    def _connect(self, layer: ComparedLayer, values: Sequence[str]) -> None:
        for value in dict.fromkeys(values):
            origin, dequantizer = self._traced_back(value)
            maker, meta = self._makers.get(origin), self._graph.tensors.get(origin)
            if origin in self._program.weight_names:
                layer.weights += self._weights(origin, dequantizer)
            elif maker is not None and maker is not layer and meta is not None:
                layer.inputs.append(maker)
                layer.input_shapes.append(meta.sizes)
                layer.input_schemes.append(_scheme(dequantizer) if dequantizer else meta.dtype)
                layer.scales += [tuple(_literals(dequantizer))] if dequantizer else []

    def _traced_back(self, value: str) -> tuple[str, Node | None]:
        """The value before it was quantized or copied, and the last node that dequantized it."""
        dequantizer = None
        while (node := self._graph.producers.get(value)) and _is_passed_through(node) and node.inputs:
            dequantizer = dequantizer or (node if node.base_op.startswith("dequantize") else None)
            value = node.inputs[0]
        return value, dequantizer

    def _weights(self, value: str, dequantizer: Node | None) -> Iterator[Weight]:
        """The weight, and the scales and zero points that belong to it."""
        for name in dict.fromkeys([value, *(dequantizer.inputs[1:] if dequantizer else ())]):
            stored = self._program.weights.get(name)
            if isinstance(stored, StoredTensor) and not stored.flaw:
                scheme = _scheme(dequantizer) if dequantizer else stored.dtype
                yield Weight(self._program.weight_names[name], stored, scheme)


def _is_passed_through(node: Node) -> bool:
    return node.base_op in _IDENTITIES or node.base_op.startswith(("quantize_", "dequantize_", "choose_qp"))


def _scheme(node: Node) -> str:
    low, high = node.arg("quant_min"), node.arg("quant_max")
    width = (
        f"{(high - low).bit_length()} bits" if isinstance(low, int) and isinstance(high, int) else "integers"
    )
    unit = node.base_op.partition("quantize_")[2].replace("_", " ")
    blocks = f" in blocks of {size[-1]}" if (size := node.arg("block_size")) else ""
    is_dynamic = unit == "per tensor" and isinstance(node.arg("scale"), Ref)
    return f"{width} {unit}{blocks}{', dynamic' * is_dynamic}"


def _literals(node: Node) -> Iterator[tuple[str, Any]]:
    for name, value in node.args:
        if isinstance(value, Graph):
            # The body of a branch or a loop.
            for inner in value.nodes:
                yield f"an operator of {name or 'its body'}", inner.op
                yield from _literals(inner)
        elif not any(refs_in(value)):
            yield name, value


def layers_in_program(plan: Plan, data: ProgramData) -> list[ComparedLayer]:
    """Each instruction is taken to read the one before it. A whole partition is one layer."""
    layers: list[ComparedLayer] = []
    for index, call in enumerate(plan.instructions):
        if call.kind not in ("kernel", "delegate") or call.name.startswith("executorch_prim"):
            continue
        inside = weights_in_delegate(plan, index, data) if call.kind == "delegate" else None
        held = [(each, each.dtype) for each in data.constants(plan, index)]
        held += [(part.stored, each.dtype) for each in inside or () for part in (each, each.scales) if part]
        values = [plan.values[each] for each in call.args]
        layers.append(
            ComparedLayer(
                call.name,
                instruction=index,
                attributes=tuple(
                    (f"argument {at}", _plain(plan, value))
                    for at, value in enumerate(values)
                    if not isinstance(value, PlannedTensor) and not getattr(value, "of_tensors", False)
                ),
                weights=[Weight(f"constant {at}", *each) for at, each in enumerate(held)],
                inputs=[*layers[-1:]],
                input_shapes=[each.sizes for each in values[:1] if isinstance(each, PlannedTensor)],
                backends=frozenset([call.name if call.kind == "delegate" else PORTABLE]),
            )
        )
    return layers


def _plain(plan: Plan, value: Any) -> Any:
    return tuple(plan.values[each] for each in value.items) if isinstance(value, ValueList) else value
