"""The values that enter and leave a partition, in the order in which the delegate is given them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from inspector.ir.graph import Graph, Node
from inspector.mapping.steps import Signature, Step


@dataclass(frozen=True)
class Boundary:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # For each output, the first and last place that its handle has in the delegate's list.
    spans: Mapping[str, tuple[int, int]]


def handle_count(graph: Graph, node: Node, returned: Collection[str]) -> int:
    """How often a delegate's list repeats the node's handle: once more for each result picked from it."""
    if len(node.outputs) == 1:
        return 1
    return 1 + sum(value in graph.consumers or value in returned for value in node.outputs)


def find_boundary(
    graph: Graph,
    members: Collection[Node],
    step: Step,
    returned: Mapping[str, int],
    key_of: Mapping[Node, int | None],
) -> Boundary:
    """A partition keeps its nodes in the order of its handle list, and its inputs and outputs follow them."""
    places: dict[int | None, list[int]] = defaultdict(list)
    for place, listed in enumerate(step.keys):
        places[listed].append(place)
    used: dict[int | None, int] = defaultdict(int)
    node_places: dict[Node, int] = {}
    leaving: list[tuple[int, int, str]] = []
    spans = {}
    for node in sorted(members, key=graph.order.__getitem__):
        key = key_of.get(node)
        own = places.get(key) or [len(step.keys)]
        node_places[node] = own[min(used[key], len(own) - 1)]
        used[key] += 1
        for value in node.outputs:
            users = graph.consumers.get(value, [])
            used[key] += len(node.outputs) > 1 and bool(users or value in returned)
            if value in returned or any(user not in members and user.outputs for user in users):
                leaving.append((own[min(used[key], len(own)) - 1], len(leaving), value))
                spans[value] = (
                    (own[0], own[-1]) if key in places or node not in key_of else (0, len(step.keys))
                )
    entering = (
        value
        for node in sorted(node_places, key=node_places.__getitem__)
        for value in node.inputs
        if graph.producers.get(value) not in members and value in graph.tensors
    )
    outputs = tuple(value for *_, value in sorted(leaving) if value in graph.tensors)
    return Boundary(tuple(dict.fromkeys(entering)), outputs, spans)


def align(graph: Graph, values: Sequence[str], logged: Sequence[Signature]) -> list[str | None]:
    """Gives each logged tensor the first value of its shape and dtype that is still free."""
    free = list(values)
    aligned = []
    for signature in logged:
        value = next((value for value in free if graph.tensors[value].admits(*signature)), None)
        aligned.append(value)
        if value is not None:
            free.remove(value)
    return aligned


def input_count(step: Step, boundary: Boundary) -> int:
    """How many of a delegate's logged tensors are its inputs."""
    outputs = len(boundary.outputs) if step.output_count is None else step.output_count
    return max(len(step.logged or ()) - outputs, 0)


def misfit(graph: Graph, step: Step, boundary: Boundary) -> int:
    """How many things the files say about the delegate that this boundary contradicts."""
    wrong = 0 if step.output_count is None else abs(step.output_count - len(boundary.outputs))
    if step.logged is not None:
        split = input_count(step, boundary)
        wrong += align(graph, boundary.outputs, step.logged[split:]).count(None)
        wrong += align(graph, boundary.inputs, step.logged[:split]).count(None)
    return wrong
