"""torchao's weights in an ATen graph are pickled tensor subclasses, which are not loaded from a file.

The edge graph holds their parts as plain tensors, so the ATen graph borrows those.
"""

from __future__ import annotations

from dataclasses import replace

from inspector.ir.graph import ExportedGraph, Graph, Node
from inspector.replay.from_torch import INNER_TENSOR


def with_plain_weights(aten: ExportedGraph, edge: ExportedGraph) -> ExportedGraph:
    graph = aten.graph
    parts = {node: _part(node, aten, edge) for node in graph.nodes if node.op == INNER_TENSOR}
    borrowed = {node.outputs[0]: holder for node, holder in parts.items() if holder}
    if not borrowed:
        return aten
    nodes = tuple(node for node in graph.nodes if not parts.get(node))
    return replace(
        aten,
        graph=Graph((*graph.inputs, *borrowed), nodes, graph.outputs, graph.tensors),
        weight_names={
            **aten.weight_names,
            **{name: edge.weight_names[each] for name, each in borrowed.items()},
        },
        load_weights=lambda: {**edge.load_weights(), **aten.load_weights()},
    )


def _part(node: Node, aten: ExportedGraph, edge: ExportedGraph) -> str | None:
    """The parts are numbered and not named, so one is known by being the only one of its type and shape."""
    if len(node.inputs) != 1 or len(node.outputs) != 1:
        return None
    module, dot, attribute = aten.weight_names.get(node.inputs[0], "").rpartition(".")
    prefix, wanted = (
        f"{module}{dot}parametrizations.{attribute}.original",
        aten.graph.tensors.get(node.outputs[0]),
    )
    fitting = [
        holder
        for holder, name in edge.weight_names.items()
        if name.startswith(prefix)
        and (meta := edge.graph.tensors.get(holder))
        and wanted
        and (meta.dtype, meta.sizes) == (wanted.dtype, wanted.sizes)
    ]
    return fitting[0] if len(fitting) == 1 else None
