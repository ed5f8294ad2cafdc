"""A method's edge graph as the explorer draws it."""

from __future__ import annotations

from collections.abc import Iterable

from inspector.backends.portable import PORTABLE
from inspector.mapping.method import Method
from inspector.mapping.placement import Placement
from inspector_widgets.page import Frame, GraphNode


def graph_nodes(method: Method, placements: Iterable[Placement]) -> list[GraphNode]:
    """Runs that took different branches have different nodes, and all of them are kept."""
    nodes: dict[str, GraphNode] = {}
    for placement in placements:
        if any(node.name not in nodes for node in placement.graph.nodes):
            nodes = {node.name: node for node in _placed_nodes(method, placement)} | nodes
    return list(nodes.values())


def _placed_nodes(method: Method, placement: Placement) -> list[GraphNode]:
    weights = placement.program.weight_names
    nodes = [
        GraphNode(name, "placeholder", "weight" if name in weights else "input", outputs=[name])
        for name in placement.graph.inputs
    ]
    for node in placement.graph.nodes:
        origin = method.origins[node]
        position = placement.position_of.get(node)
        step = None if position is None else placement.steps[position]
        nodes.append(
            GraphNode(
                node.name,
                node.op,
                inputs=node.inputs,
                outputs=node.outputs,
                handle=node.handle,
                aten_node=origin.aten_node,
                module=origin.module,
                source=origin.source or "",
                frames=[Frame(frame.file, frame.line, frame.function, frame.text) for frame in origin.stack],
                instruction=step.instruction if step else None,
                backend=(step.backend or PORTABLE) if step else "",
                delegated=bool(step and step.is_delegate),
            )
        )
    return nodes
