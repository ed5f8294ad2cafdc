"""The checks of a run so far, and the values that they have logged."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from inspector.formats.etdump import DebugEvent, LoggedTensor
from inspector.ir.graph import Node
from inspector.mapping.method import Method
from inspector.mapping.pairing.checks import Logged, TensorGroup
from inspector.mapping.placement import Placement


class Ledger:
    def __init__(self, method: Method, placement: Placement) -> None:
        self.method = method
        self.placement = placement
        self.graph = placement.graph
        self.checks: list[TensorGroup] = []
        self.logged: set[str] = set()
        # The products that were paired with a kernel which a later pass made.
        self.fused: set[Node] = set()

    def add(self, results: list[Logged], members: Collection[Node]) -> TensorGroup:
        check = TensorGroup(results, frozenset(members))
        check.cone = self.graph.cone(check.paired, self.logged.__contains__)
        made = {value for node in check.cone for value in node.outputs}
        read = [*(value for node in check.cone for value in node.inputs), *check.paired]
        check.leaves = tuple(
            value for value in dict.fromkeys(read) if value not in made or value in self.logged
        )
        self.logged.update(check.paired)
        self.checks.append(check)
        return check

    def add_outputs(self, results: list[Logged], members: Collection[Node]) -> TensorGroup:
        """Gives the first check. Exposed values get one each, so that each is replayed from those before."""
        if not self.placement.program.exposed:
            return self.add(results, members)

        def place(result: Logged) -> int:
            producer = self.graph.producers.get(result.value or "")
            return self.graph.order[producer] if producer else -1

        for rivals in {id(each.rivals): each.rivals for each in results}.values():
            rivals.sort(key=place)
        shared, by_node = frozenset(members), groupby(sorted(results, key=place), place)
        checks = [self.add(list(together), shared) for _, together in by_node]
        return checks[0]


def tensors_of(events: Sequence[DebugEvent]) -> list[LoggedTensor]:
    return [value for event in events for value in event.values if isinstance(value, LoggedTensor)]


def shown(tensor: LoggedTensor) -> str:
    return f"{tensor.dtype}{list(tensor.sizes)}"
