"""Finds an operand that quantizing turned into a constant, though it varies in the float graph."""

from __future__ import annotations

from collections.abc import Iterator

from inspector.ir.graph import ExportedGraph, Node, refs_in
from inspector.stages.pairs import Pairs


def varying_values(program: ExportedGraph, *, with_buffers: bool = False) -> set[str]:
    found = {each.name for each in program.user_inputs} | set(program.mutations if with_buffers else ())
    for node in program.graph.nodes:
        if found.intersection(node.inputs):
            found.update(node.outputs)
    return found


def frozen_operands(before: ExportedGraph, after: ExportedGraph) -> Iterator[tuple[Node, str]]:
    """A node of `before`, and the name of its argument."""
    old, new = (varying_values(each, with_buffers=True) for each in (before, after))
    pairs = Pairs(before.graph, after.graph, {})
    for node in after.graph.cone(refs_in(after.graph.outputs)):
        twins = [each for each in pairs.parents(node) if each.op == node.op]
        for key, value in node.args if len(twins) == 1 else ():
            was, now = list(refs_in(twins[0].arg(key))), list(refs_in(value))
            if key and now and old.intersection(was) and new.isdisjoint(now):
                yield twins[0], key
