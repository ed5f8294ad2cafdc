"""A backend that logs from inside also logs its own permutes and conversions of the graph's values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from inspector.diff.walk import Walk
from inspector.mapping.pairing.checks import Logged
from inspector.mapping.pairing.inner import layouts
from inspector.numerics.judgment import Expectation

# Each candidate may take a replay.
_MAX_CANDIDATES = 16


def possible_originals(walk: Walk, result: Logged) -> Iterator[tuple[str, Any, Expectation]]:
    """Each value of the partition that the tensor could be, with the tensor in that value's layout."""
    placement, graph = walk.paired.placement, walk.graph
    members = (
        node
        for step, nodes in zip(placement.steps, placement.members, strict=True)
        if step.instruction == result.instruction
        for node in nodes
    )
    values = dict.fromkeys(value for node in members for value in (*node.inputs, *node.outputs))
    fitting = [
        (value, tensor)
        for value in values
        if (meta := graph.tensors.get(value)) and meta.dtype == result.tensor.dtype
        for tensor in layouts(result.tensor, meta)
    ]
    for value, tensor in sorted(fitting, key=lambda each: each[0] not in walk.logged)[:_MAX_CANDIDATES]:
        yield value, walk.device_tensor(tensor), walk.replay_to(value).expectation(value)
