"""Tells a delegate's outputs apart where they have one shape."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations

from inspector.mapping.pairing.checks import Logged
from inspector.mapping.placement import Placement
from inspector.mapping.program_flow import CALLER


def settle_lookalikes(placement: Placement, position: int, results: list[Logged]) -> None:
    """Uses the program's data flow, or else the order of the handles. Outputs of one handle stay open."""
    alike: dict[object, list[Logged]] = defaultdict(list)
    for result in results:
        if result.value is not None:
            alike[result.tensor.dtype, result.tensor.sizes].append(result)
    for group in alike.values():
        if len(group) > 1 and not _assign_by_readers(placement, position, group):
            values = [result.value for result in group if result.value]
            open_pairs = [
                pair for pair in combinations(values, 2) if not _is_ordered(placement, position, *pair)
            ]
            rivals = [result for result in group if any(result.value in pair for pair in open_pairs)]
            for result in rivals:
                result.rivals = rivals


def _assign_by_readers(placement: Placement, position: int, group: list[Logged]) -> bool:
    if placement.flow is None:
        return False
    instruction = placement.steps[position].instruction
    read_by = [frozenset(placement.flow.readers.get((instruction, result.output), ())) for result in group]
    by_users = {_users(placement, position, result.value or ""): result.value for result in group}
    if len(by_users) != len(group) or set(read_by) != set(by_users):
        return False
    for result, readers in zip(group, read_by, strict=True):
        result.value = by_users[readers]
    return True


def _users(placement: Placement, position: int, value: str) -> frozenset[int] | None:
    users, seen, pending = set(), {value}, [value]
    while pending:
        current = pending.pop()
        if current in placement.returned:
            users.add(CALLER)
        for node in placement.graph.consumers.get(current, ()):
            user = placement.position_of.get(node)
            if user is None:
                pending.extend(set(node.outputs) - seen)
                seen.update(node.outputs)
            elif user != position:
                if not placement.is_certain(user):
                    return None
                users.add(placement.steps[user].instruction)
    return frozenset(users)


def _is_ordered(placement: Placement, position: int, first: str, second: str) -> bool:
    spans, graph = placement.boundaries[position].spans, placement.graph
    if spans[first][1] < spans[second][0] or spans[second][1] < spans[first][0]:
        return True
    if graph.producers[first] is graph.producers[second]:
        return False
    upstream = graph.cone(
        [second], lambda value: placement.position_of.get(graph.producers[value]) != position
    )
    return graph.producers[first] in upstream
