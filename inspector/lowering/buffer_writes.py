"""Finds the writes to buffers that keep a program from being lowered. No subgraph contains a write."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.lowering.strategies import STRATEGIES
from inspector.replay.from_torch import origin_of


def failing_writes(program: ExportedProgram, fails: Callable[[ExportedProgram], bool]) -> list[torch.fx.Node]:
    """The fewest writes with which the program still fails. Empty if it also fails without any."""
    buffers = program.graph_signature.inputs_to_buffers
    writes = {
        node.name: node
        for node in program.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload)
        and node.target._schema.is_mutable
        and _written_value(node) in buffers
    }
    if not writes or fails(_without(program, writes)):
        return []
    fewest = STRATEGIES["bisect"](
        tuple(writes), lambda kept: fails(_without(program, set(writes) - set(kept)))
    )
    return [writes[name] for name in fewest]


def located_writes(writes: Sequence[torch.fx.Node]) -> dict[str, Any]:
    """The line is that of the last write."""
    write = writes[-1]
    origin = origin_of(write)
    return {
        "aten_nodes": [each.name for each in writes],
        "op": origin.aten_op,
        "module": origin.module,
        "source": origin.source,
    }


def _written_value(node: torch.fx.Node) -> str:
    """Follows views and earlier writes back to the tensor that they belong to."""
    while (
        isinstance(node.target, torch._ops.OpOverload)
        and node.args
        and isinstance(node.args[0], torch.fx.Node)
    ):
        if not (node.target.is_view or node.target._schema.is_mutable):
            break
        node = node.args[0]
    return node.name


def _without(program: ExportedProgram, writes: Collection[str]) -> ExportedProgram:
    changed = copy.deepcopy(program)
    # Copying a graph may rename its nodes, and keeps their order.
    for original, node in zip(program.graph.nodes, list(changed.graph.nodes), strict=True):
        if original.name in writes:
            # A node that is returned must keep its name, so it becomes a plain copy of its destination.
            node.target, node.args, node.kwargs = torch.ops.aten.clone.default, node.args[:1], {}
    changed.graph_module.recompile()
    return changed
