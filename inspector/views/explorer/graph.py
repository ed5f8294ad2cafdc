"""A method's edge and ATen graphs as the explorer draws them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

from inspector.backends.portable import PORTABLE
from inspector.ir.graph import ExportedGraph, Graph, Node
from inspector.ir.origin import Frame
from inspector.mapping.method import Method, is_quantizing
from inspector.mapping.placement import Placement
from inspector.views.explorer.source import cited_file
from inspector.views.render.audience import Audience
from inspector_widgets import page
from inspector_widgets.page import GraphNode

# Arithmetic on sizes, and checks of them.
_BOOKKEEPING = re.compile(r"^_operator\.|\.(_assert_|sym_)")


def edge_nodes(method: Method, placements: Iterable[Placement], audience: Audience) -> list[GraphNode]:
    """Runs that took different branches have different nodes, and all of them are kept."""
    nodes: dict[str, GraphNode] = {}
    frames = cache(partial(_frames, audience=audience))
    for placement in placements:
        nodes |= _inputs(placement.program, placement.graph)
        for node in (node for node in placement.graph.nodes if node.name not in nodes):
            position = placement.position_of.get(node)
            step = None if position is None else placement.steps[position]
            nodes[node.name] = replace(
                _described(method, node, audience),
                frames=frames(method.origins[node].stack),
                instruction=step.instruction if step else None,
                backend=(step.backend or PORTABLE) if step else "",
                delegated=bool(step and step.is_delegate),
            )
    return list(nodes.values())


def aten_nodes(method: Method, audience: Audience) -> list[GraphNode]:
    if (aten := method.record.aten_graph(method.name)) is None:
        return []
    return [
        *_inputs(aten, aten.graph).values(),
        *(_described(method, node, audience) for node in aten.graph.nodes),
    ]


def _inputs(program: ExportedGraph, graph: Graph) -> dict[str, GraphNode]:
    return {
        name: GraphNode(
            name, "placeholder", "weight" if name in program.weight_names else "input", outputs=[name]
        )
        for name in graph.inputs
    }


def _described(method: Method, node: Node, audience: Audience) -> GraphNode:
    origin, quantizes = method.origins[node], is_quantizing(node)
    return GraphNode(
        node.name,
        node.op,
        "bookkeeping" if _BOOKKEEPING.search(node.op) else "quantizing" if quantizes else "operator",
        inputs=node.inputs,
        outputs=node.outputs,
        handle=node.handle,
        aten_node=origin.aten_node,
        aten_op=origin.aten_op,
        module=origin.module,
        source=audience.cite(origin.source) or "",
        # A quantizer leaves its nodes in the root module, though each serves one layer.
        placed=bool(origin.module or (origin.module_class and not quantizes)),
    )


def _frames(stack: tuple[Frame, ...], audience: Audience) -> list[page.Frame]:
    shown = stack if audience.source else ()
    return [page.Frame(cited_file(each, audience), each.line, each.function, each.text) for each in shown]
