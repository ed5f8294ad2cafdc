"""Names the node that first makes a NaN or an infinity, the side, and the inputs it came from."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff.walk import Walk
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import Check
from inspector.numerics.rounding import Apply

KINDS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {"NaN": torch.isnan, "infinity": torch.isinf}
_LISTED_INPUTS = 3


@dataclass(frozen=True)
class Birth:
    """`node` is `None` where only the device made it, somewhere in the check's nodes."""

    kind: str
    side: str
    node: Node | None
    inputs: str


def find_birth(walk: Walk, check: Check, kind: str, device: torch.Tensor, own: torch.Tensor) -> Birth | None:
    """`None` where the value only passes through, or is written on purpose, as a mask is."""
    on_device, in_reference = (bool(KINDS[kind](each).any()) for each in (device, own))
    if in_reference:
        finder = _Finder(kind)
        walk.replay_own(check, finder)
        if finder.found is None:
            return None
        return Birth(kind, "on both sides" if on_device else "in the reference only", *finder.found)
    if not on_device:
        return None
    weights = walk.paired.program.weight_names
    leaves = sorted(check.leaves, key=lambda value: value in weights)[:_LISTED_INPUTS]
    return Birth(kind, "on the device only", None, _ranges([(value, walk.leaf(value)) for value in leaves]))


class _Finder:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.found: tuple[Node, str] | None = None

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


def _ranges(named: list[tuple[str, Any]]) -> str:
    described = []
    for name, value in named:
        if isinstance(value, torch.Tensor) and value.numel() and not value.is_complex():
            numbers = value.double()[~value.isnan()]
            span = f"{float(numbers.min()):.4g} to {float(numbers.max()):.4g}" if len(numbers) else "all NaN"
            described.append(f"{'its input' if name == 'self' else name} ({span})")
    return ", ".join(described[:_LISTED_INPUTS]) or "no tensor"
