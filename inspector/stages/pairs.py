"""Which values of an earlier graph each value of a later one stands for, by descent and by position."""

from __future__ import annotations

from inspector.ir.graph import Graph, Node
from inspector.ir.origin import ancestors

Lineage = tuple[str, ...]


def lineage(node: Node) -> Lineage:
    """The names that a node had in earlier graphs, the oldest first."""
    if line := ancestors(node):
        return tuple(name for name, _, _ in reversed(line))
    return (node.name if node.handle is None else f"handle {node.handle}",)


class Pairs:
    """A pair is an expectation, never proof: a pass may rightly change a value that a later node undoes."""

    def __init__(self, before: Graph, after: Graph, outputs: dict[str, str]) -> None:
        """`outputs` gives for each result of `after` the result of `before` in its place."""
        self._before, self._after, self._outputs = before, after, outputs
        self._families: dict[Lineage, list[Node]] = {}
        for node in before.nodes:
            line = (*lineage(node), node.name)
            for depth in range(1, len(line) + 1):
                self._families.setdefault(line[:depth], []).append(node)
        self._descent = {node: self._nearest_family(lineage(node)) for node in after.nodes}
        self._survivors = {node for line in self._descent.values() for node in self._families.get(line, ())}

    def parents(self, node: Node) -> list[Node]:
        return self._families.get(self._descent[node], [])

    def expected(self, node: Node, value: str) -> list[str]:
        """Any of these would be right. None for a value inside a decomposition."""
        if value in self._outputs:
            return [self._outputs[value]]
        parents, readers = self.parents(node), self._after.consumers.get(value, [])
        if parents and all(self._descent[reader] == self._descent[node] for reader in readers):
            return []
        awaited = {name for reader in readers for name in self._read_in_place_of(reader, value)}
        if len(awaited) == 1 and (not parents or self._absorbed(min(awaited), parents)):
            return list(awaited)
        if len(parents) == 1 and parents[0].op == node.op and len(parents[0].outputs) == len(node.outputs):
            return [parents[0].outputs[node.outputs.index(value)]]
        return [name for parent in parents for name in parent.outputs if self._leaves(name, parents)]

    def _nearest_family(self, line: Lineage) -> Lineage:
        return next((line[:depth] for depth in range(len(line), 0, -1) if line[:depth] in self._families), ())

    def _leaves(self, value: str, family: list[Node]) -> bool:
        readers = self._before.consumers.get(value, [])
        return not readers or any(reader not in family for reader in readers)

    def _read_in_place_of(self, reader: Node, value: str) -> list[str]:
        twins = [each for each in self.parents(reader) if each.op == reader.op]
        if len(twins) != 1 or len(twins[0].inputs) != len(reader.inputs):
            return []
        return [twins[0].inputs[reader.inputs.index(value)]]

    def _absorbed(self, value: str, parents: list[Node]) -> bool:
        """Whether only nodes that are gone, such as a folded batch norm, lie between `parents` and it."""
        node = self._before.producers.get(value)
        while node is not None and node not in self._survivors and node.inputs:
            node = self._before.producers.get(node.inputs[0])
            if node in parents:
                return True
        return False
