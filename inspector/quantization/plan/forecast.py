"""Predicts the error of any choice, as the sum of what its rounded tensors cost, and chooses by that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from inspector.quantization.layers import Use
from inspector.quantization.plan.parts import Choice, Part, Parts
from inspector.quantization.plan.result import FLOAT_LEVEL, Level
from inspector.quantization.result import OUTPUT, WEIGHT
from inspector.quantization.sites import Site

Move = tuple[tuple[Part, Level], ...]
# A float layer is slower, so even one that adds no bytes must remove this share of the error that is left.
_LEAST_FREE_GAIN = 0.005


@dataclass(eq=False)
class _Tensor:
    """Its maker rounds it for all readers. Where the maker is float, each reader rounds it for itself."""

    maker: Part | None = None
    made: float = 0.0
    read: dict[Part, float] = field(default_factory=dict)

    def error(self, choice: Choice) -> float:
        read = sum(cost for part, cost in self.read.items() if choice.get(part) != FLOAT_LEVEL)
        is_rounded = self.maker is not None and choice.get(self.maker) != FLOAT_LEVEL
        return max(self.made, read) if is_rounded else min(read, self.made or read)


class Forecast:
    def __init__(self, parts: Parts, costs: Mapping[Use, float]) -> None:
        self._weight_errors: dict[Part, dict[Level | None, float]] = {}
        self._tensors_of: dict[Part, list[_Tensor]] = {}
        tensors: dict[Site, _Tensor] = {}
        for part in parts.all:
            now = sum(costs.get(use, 0.0) for use in part.uses if use.role == WEIGHT)
            self._weight_errors[part] = {None: now} | {
                level: 0.0 if level == FLOAT_LEVEL else now * part.weights[0].noise_left(level)
                for level in part.extra_bytes
            }
            mine = []
            for use in (use for use in part.uses if use.role != WEIGHT):
                mine.append(tensor := tensors.setdefault(parts.root[use.site], _Tensor()))
                if use.role == OUTPUT:
                    tensor.maker, tensor.made = part, max(tensor.made, costs.get(use, 0.0))
                else:
                    tensor.read[part] = tensor.read.get(part, 0.0) + costs.get(use, 0.0)
            self._tensors_of[part] = list(dict.fromkeys(mine))
        self._parts = parts.all
        moves: list[Move] = [((part, level),) for part in parts.all for level in part.extra_bytes]
        for tensor in tensors.values():
            makers = [tensor.maker] if tensor.maker else []
            groups = [[*makers, *tensor.read], *([*makers, reader] for reader in tensor.read)]
            moves += [tuple((part, FLOAT_LEVEL) for part in dict.fromkeys(group)) for group in groups]
        self._moves = list(dict.fromkeys(moves))
        # The moves whose gain changes when a part is raised.
        self._affected: dict[Part, dict[Move, None]] = {part: {} for part in parts.all}
        for move in self._moves:
            for part, _ in move:
                near = [each for tensor in self._tensors_of[part] for each in (tensor.maker, *tensor.read)]
                for other in filter(None, (part, *near)):
                    self._affected[other][move] = None
        self._first = {move: self._worth(move, {}) for move in self._moves}

    def error(self, choice: Choice, parts: Iterable[Part] | None = None) -> float:
        """Of all tensors, or of those that these parts hold."""
        parts = list(self._parts if parts is None else parts)
        tensors = dict.fromkeys(tensor for part in parts for tensor in self._tensors_of[part])
        weights = sum(self._weight_errors[part][choice.get(part)] for part in parts)
        return weights + sum(tensor.error(choice) for tensor in tensors)

    def within(self, budget: float) -> Choice:
        """By gain for each byte. Small moves can crowd out a large one, so that is also tried first."""
        affordable = [move for move, (_, size) in self._first.items() if size <= budget]
        largest = max(affordable, key=lambda move: self._first[move][0], default=None)
        return min((self._filled(budget, first) for first in (None, largest)), key=self.error)

    def gains(self, choice: Choice) -> dict[Part, float]:
        """What each part removes. Those that make a tensor float together share that equally."""
        found = {
            part: self._weight_errors[part][None] - self._weight_errors[part][choice[part]] for part in choice
        }
        floats = [part for part in choice if choice[part] == FLOAT_LEVEL]
        for tensor in dict.fromkeys(tensor for part in floats for tensor in self._tensors_of[part]):
            sharing = [part for part in floats if tensor in self._tensors_of[part]]
            for part in sharing:
                found[part] += (tensor.error({}) - tensor.error(choice)) / len(sharing)
        return found

    def _filled(self, budget: float, move: Move | None) -> Choice:
        choice: dict[Part, Level] = {}
        worth, left = dict(self._first), self.error({})
        move = move if move and worth[move][0] > 0 else _best(worth, budget, left)
        while move:
            gain, size = worth[move]
            budget, left = budget - size, max(left - gain, 0.0)
            choice.update(move)
            for other in {other for part, _ in move for other in self._affected[part]}:
                worth[other] = self._worth(other, choice)
            move = _best(worth, budget, left)
        return choice

    def _worth(self, move: Move, choice: Choice) -> tuple[float, int]:
        """The error that a move removes, and the bytes that it adds."""
        parts = [part for part, _ in move]
        size = size_of(dict(move)) - size_of({part: choice[part] for part in parts if part in choice})
        return self.error(choice, parts) - self.error({**choice, **dict(move)}, parts), size


def _best(worth: Mapping[Move, tuple[float, int]], budget: float, left: float) -> Move | None:
    best, most = None, 0.0
    for move, (gain, size) in worth.items():
        if size <= budget and (size > 0 or gain > _LEAST_FREE_GAIN * left):
            rate = gain / (max(size, 0) + len(move))
            if rate > most:
                best, most = move, rate
    return best


def size_of(choice: Choice) -> int:
    return sum(part.extra_bytes[level] for part, level in choice.items())
