"""Error by layer and position, and a cache's error by slot."""

from __future__ import annotations

import re
from typing import Any

from torch import Tensor

from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.metrics import comparable

_LAYER = re.compile(r"(.*?\.\d+)(\.|$)")


def layer_outputs(paired: PairedRun) -> dict[str, str]:
    """For each numbered module, such as `layers.3`, the last float tensor that was logged in it."""
    graph, origins, found = paired.program.graph, paired.method.origins, {}
    logged = {each.value for each in paired.results if "float" in each.tensor.dtype}
    mutated = {
        node.inputs[0] for value in paired.program.mutations.values() if (node := graph.producers.get(value))
    }
    for node in graph.nodes:
        values = [each for each in node.outputs if each in logged and each not in mutated]
        if (
            values
            and values[0] not in paired.program.mutations.values()
            and (layer := _LAYER.match(origins[node].module))
        ):
            found[layer[1]] = values[0]
    return found


def errors_by_position(device: Any, reference: Any, count: int) -> list[float] | None:
    """`None` unless a dimension before the last has an entry for each of the positions."""
    if not comparable(device, reference) or (count > 1 and count not in device.shape[:-1]):
        return None
    if count == 1:
        return errors_along(device[None], reference[None], 0)
    return errors_along(
        device, reference, max(d for d in range(device.dim() - 1) if device.shape[d] == count)
    )


def errors_along(device: Tensor, reference: Tensor, dim: int) -> list[float]:
    mine, theirs = (
        each.double().movedim(dim, 0).reshape(each.shape[dim], -1) for each in (device, reference)
    )
    error, size = (mine - theirs).norm(dim=1), theirs.norm(dim=1).maximum(mine.norm(dim=1))
    errors: list[float] = (error / size).where(size > 0, 0.0).nan_to_num(1.0).tolist()
    return errors


def slot_dimension(before: Any, after: Any, positions: list[int]) -> int | None:
    """The dimension in which a run changed only the slots of its own positions."""
    if not comparable(before, after):
        return None
    changed = (before != after).nonzero()
    fitting = [
        dim
        for dim in range(after.dim())
        if len(changed)
        and after.shape[dim] > max(positions) + 1
        and set(changed[:, dim].tolist()) <= set(positions)
    ]
    return fitting[0] if len(fitting) == 1 else None
