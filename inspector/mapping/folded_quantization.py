"""Puts back the quantize nodes that a backend's passes folded into its operators.

The last graph of such a backend reads as float, and the device still rounds every activation. The edge
graph before those passes says how.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from inspector.formats.etrecord import MethodMaps
from inspector.ir.graph import ExportedGraph, Graph, Node, Ref, make_node, map_refs, refs_in
from inspector.ir.origin import Origins

QUANTIZE = "quantized_decomposed.quantize_per_tensor.default"
DEQUANTIZE = "quantized_decomposed.dequantize_per_tensor.default"


def restore_quantization(
    last: ExportedGraph, edge: Graph, maps: MethodMaps, delegates: Collection[int], origins: Origins
) -> tuple[ExportedGraph, MethodMaps]:
    """`delegates` are the instructions that fold. A restored node takes the handle of its neighbor there."""
    if any(node.op == QUANTIZE for node in last.graph.nodes):
        return last, maps
    owners = {handle: each for each in sorted(delegates, reverse=True) for handle in maps.handles[each]}
    restorer = _Restorer(last.graph, edge, owners, origins)
    graph, added = restorer.graph(), defaultdict[tuple[int, int], int](int)
    for node in restorer.restored.intersection(graph.nodes):
        added[owners[node.handle or 0], node.handle or 0] += 1
    handles = {
        instruction: tuple(h for h in listed for _ in range(1 + added.pop((instruction, h), 0)))
        for instruction, listed in maps.handles.items()
    }
    program = replace(
        last,
        graph=graph,
        user_outputs=map_refs(last.user_outputs, lambda name: Ref(restorer.returned(name))),
        exposed=map_refs(last.exposed, lambda name: Ref(restorer.returned(name))),
        mutations={holder: restorer.returned(value) for holder, value in last.mutations.items()},
    )
    return program, replace(maps, handles=handles)


class _Restorer:
    def __init__(self, last: Graph, edge: Graph, owners: Mapping[int, int], origins: Origins) -> None:
        self._last, self._edge, self._owners, self._origins = last, edge, owners, origins
        self._nodes: list[Node] = []
        self._tensors = dict(last.tensors)
        self.restored: set[Node] = set()
        self._copies: dict[object, str] = {}
        # By value of the last graph, and by the ATen node that reads it: the edge graph's dequantize node.
        self._dequantized: dict[str, dict[str | None, Node]] = defaultdict(dict)
        self._find_dequantized()

    def _find_dequantized(self) -> None:
        edge, last = self._edge, self._last
        # An ATen node may become several nodes. The last one of its shape makes its result.
        results = {
            (self._origins[node].aten_node, slot, self._kind(last, value)): value
            for node in last.nodes
            for slot, value in enumerate(node.outputs)
        }
        returned = set(refs_in(edge.outputs))
        # A pass may lose a node's origin, but the outputs keep their order.
        outputs = {
            self._unquantized(before): after
            for before, after in zip(refs_in(edge.outputs), refs_in(last.outputs), strict=False)
        }
        for node in (each for each in edge.nodes if each.op == DEQUANTIZE):
            chain = self._chain(node)
            source = chain[0].inputs[0]
            producer = edge.producers.get(source)
            value: str | None = outputs.get(source, source)
            if producer and source not in outputs:
                key = self._origins[producer].aten_node, producer.outputs.index(source)
                value = results.get((*key, self._kind(edge, source))) if key[0] else None
            if value in last.tensors and chain[0].op == QUANTIZE:
                readers = [self._origins[each].aten_node for each in edge.consumers.get(node.outputs[0], ())]
                readers += [None] if node.outputs[0] in returned else []
                self._dequantized[value or ""].update(dict.fromkeys(readers, node))

    def _unquantized(self, value: str) -> str:
        node = self._edge.producers.get(value)
        return self._chain(node)[0].inputs[0] if node and node.op in (QUANTIZE, DEQUANTIZE) else value

    @staticmethod
    def _kind(graph: Graph, value: str) -> object:
        meta = graph.tensors.get(value)
        return meta and (meta.dtype, meta.sizes)

    def _chain(self, node: Node) -> list[Node]:
        """The quantize and dequantize nodes that lead to this one. A value may be quantized twice."""
        chain = [node]
        while (each := self._edge.producers.get(chain[0].inputs[0])) and each.op in (QUANTIZE, DEQUANTIZE):
            chain.insert(0, each)
        return chain

    def graph(self) -> Graph:
        for node in self._last.nodes:
            args = tuple(
                (key, map_refs(each, lambda name, reader=node: Ref(self._read(name, reader))))  # type: ignore[misc]
                for key, each in node.args
            )
            self._nodes.append(make_node(node.name, node.op, args, node.outputs, node.handle, node.metadata))
        outputs = map_refs(self._last.outputs, lambda name: Ref(self.returned(name)))
        return Graph(self._last.inputs, tuple(self._nodes), outputs, self._tensors)

    def returned(self, value: str) -> str:
        return self._read(value, None)

    def _read(self, value: str, reader: Node | None) -> str:
        """The name under which the reader gets the value. Between two CPU kernels it stays a float."""
        options = self._dequantized.get(value)
        sides = (self._last.producers.get(value), reader)
        handle = next((each.handle for each in sides if each and each.handle in self._owners), None)
        if not options or handle is None:
            return value
        wanted = options.get(self._origins[reader].aten_node if reader else None) or next(
            iter(options.values())
        )
        for node in self._chain(wanted):
            value = self._copy(node, value, handle)
        return value

    def _copy(self, node: Node, source: str, handle: int) -> str:
        key = self._owners[handle], node.op, source, node.args[1:]
        if key not in self._copies:
            name = node.name
            while name in self._tensors:
                name += "_"
            args = ((node.args[0][0], Ref(source)), *node.args[1:])
            self._nodes.append(make_node(name, node.op, args, (name,), handle, node.metadata))
            self.restored.add(self._nodes[-1])
            self._tensors[name], self._copies[key] = self._edge.tensors[node.outputs[0]], name
        return self._copies[key]
