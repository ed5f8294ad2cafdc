"""Names the node that first makes a NaN or an infinity, the side, and the inputs it came from."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff.walk import Replayed, Walk
from inspector.findings import Finding, Value, remark
from inspector.ir.graph import Node
from inspector.mapping.method import computing_nodes
from inspector.mapping.pairing.checks import Logged
from inspector.replay.evaluate import Apply

KINDS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {"NaN": torch.isnan, "infinity": torch.isinf}
_LISTED_INPUTS = 3


@dataclass(frozen=True)
class FirstNonfinite:
    kind: str
    # `None` where only the device made it, somewhere in the check's nodes.
    node: Node | None
    finding: Finding


def find_first(walk: Walk, replayed: Replayed, result: Logged, kind: str) -> FirstNonfinite | None:
    """`None` where the value only passes through, or is written on purpose, as a mask is."""
    sides = replayed.devices[result], replayed.own.values[result.value or ""]
    on_device, in_reference = (bool(KINDS[kind](each).any()) for each in sides)
    found: tuple[Node | None, Any] | None = None
    if in_reference:
        replayed.own.again(finder := _Finder(kind))
        found = finder.found
    elif on_device and len({node.handle for node in computing_nodes(replayed.check.cone)}) > 1:
        # The partition's inputs need not be those of the layer that made it.
        return FirstNonfinite(kind, None, remark("nonfinite_in_partition", kind=kind))
    elif on_device:
        weights = walk.paired.program.weight_names
        leaves = sorted(replayed.check.leaves, key=lambda value: value in weights)[:_LISTED_INPUTS]
        found = None, _ranges([(value, walk.leaf(value)) for value in leaves])
    side = remark("device_only" if not in_reference else "both_sides" if on_device else "reference_only")
    return found and FirstNonfinite(
        kind, found[0], remark("makes_nonfinite", kind=kind, side=side, inputs=found[1])
    )


class _Finder:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.found: tuple[Node, tuple[Finding, ...]] | None = None

    def __call__(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        results = apply(args)
        if self.found is None and self._holds(list(results)) and not self._holds(args):
            self.found = node, _ranges([(name, arg) for (name, _), arg in zip(node.args, args, strict=True)])
        return results

    def _holds(self, value: Any) -> bool:
        if isinstance(value, list):
            return any(map(self._holds, value))
        if isinstance(value, float):
            return math.isnan(value) if self._kind == "NaN" else abs(value) > torch.finfo(torch.float32).max
        return isinstance(value, torch.Tensor) and bool(KINDS[self._kind](value).any())


def _ranges(named: list[tuple[str, Any]]) -> tuple[Finding, ...]:
    ranges = []
    for key, value in named:
        if isinstance(value, torch.Tensor) and value.numel() and not value.is_complex():
            name, numbers = remark("its_input") if key == "self" else key, value.double()[~value.isnan()]
            ends = [Value(float(each)) for each in numbers.aminmax()] if len(numbers) else []
            ranges.append(
                remark("range", name=name, low=ends[0], high=ends[1])
                if ends
                else remark("all_nan", name=name)
            )
    return tuple(ranges[:_LISTED_INPUTS]) or (remark("no_tensor"),)
