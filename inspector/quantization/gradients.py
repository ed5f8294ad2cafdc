"""Estimates what every layer's rounding costs the output, from a few backward passes.

A small error `e` in a layer's result moves the output by `J e`. For a random direction `v`, the mean of
`(v·J e)²` is that move's squared length, and one backward pass gives `v·J` for all layers at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from inspector.ir.graph import Node
from inspector.quantization.layers import Layer
from inspector.quantization.sequences import Inputs
from inspector.quantization.twin import Twin
from inspector.replay.evaluate import Apply

# From the outputs and one random tensor like each, the directions whose squares average to the error.
Directions = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
# Passes times positions times samples should reach this, within the limits on passes.
_DRAWS, _FEWEST_PASSES, _MOST_PASSES = 64, 2, 16


class NoGradientError(Exception):
    """An operator between a layer and the output has no derivative."""


def noise_directions(outputs: Sequence[Tensor], signs: Sequence[Tensor]) -> list[Tensor]:
    return [
        sign / (float(output.nan_to_num(0, 0, 0).double().norm()) * math.sqrt(len(outputs)) or 1.0)
        for output, sign in zip(outputs, signs, strict=True)
    ]


def divergence_directions(outputs: Sequence[Tensor], signs: Sequence[Tensor]) -> list[Tensor]:
    """The KL divergence of a small move is half its square under the softmax's Fisher matrix."""
    chances = outputs[0].softmax(-1)
    spread = chances.sqrt() * signs[0]
    centered = spread - chances * spread.sum(-1, keepdim=True)
    return [centered / math.sqrt(2 * _positions(chances)), *map(torch.zeros_like, signs[1:])]


class Gradients:
    """Starts the twin on a sequence, and holds the gradients at each layer's result in each step."""

    def __init__(
        self,
        twin: Twin,
        layers: Collection[Layer],
        sequence: Sequence[Inputs],
        directions: Directions,
        sample_count: int,
        seed: int,
    ) -> None:
        self._twin = twin
        self._heads = {layer.head for layer in layers}
        twin.start(sequence, self._tracked)
        try:
            keys = [(at, layer) for at in range(len(twin.steps)) for layer in layers]
            results = {key: twin.float_value(twin.steps[key[0]], key[1].result) for key in keys}
            outputs = [list(filter(_is_tracked, twin.float_outputs(step))) for step in twin.steps]
            if not all(outputs) or not all(map(_is_tracked, results.values())):
                raise NoGradientError
            self._positions = [_positions(each[0]) for each in outputs]
            passes = math.ceil(_DRAWS / sample_count / (sum(self._positions) / len(outputs)))
            passes = min(max(passes, _FEWEST_PASSES), _MOST_PASSES)
            found = list(_backward(outputs, list(results.values()), directions, passes, seed))
        finally:
            for step in twin.steps:
                step.update({name: value.detach() for name, value in step.items() if _is_tracked(value)})
        self._gradients = {key: [each[index] for each in found] for index, key in enumerate(keys)}

    def cost(self, at: int, layer: Layer, result: Tensor) -> float:
        """What the output loses when the layer gives this result in step `at`."""
        error = result - self._twin.float_value(self._twin.steps[at], layer.result)
        # Where the output has the same positions, each is a draw of its own. Elsewhere errors may add up.
        parts = self._positions[at] if _positions(error) == self._positions[at] else 1
        moves = torch.stack([(each * error).reshape(parts, -1).sum(1) for each in self._gradients[at, layer]])
        cost = float(moves.double().square().sum(1).mean())
        return math.inf if math.isnan(cost) else cost

    def _tracked(self, node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        with torch.enable_grad():
            results = apply(args)
        floats = [each for each in results if isinstance(each, Tensor) and each.is_floating_point()]
        if not floats or any(map(_is_tracked, floats)):
            return results
        takes_only_shape = node.base_op.endswith(("_like", "_as")) or node.base_op.startswith("new_")
        if not takes_only_shape and any(map(_is_tracked, args)):
            raise NoGradientError
        if node in self._heads:
            return (results[0].detach().requires_grad_(), *results[1:])
        return results


def _backward(
    outputs: list[list[Tensor]], results: list[Tensor], directions: Directions, passes: int, seed: int
) -> Iterator[Sequence[Tensor]]:
    generator = torch.Generator().manual_seed(seed)
    for _ in range(passes):
        chosen = []
        for step in outputs:
            signs = [torch.empty_like(each).bernoulli_(generator=generator) * 2 - 1 for each in step]
            chosen += directions([each.detach() for each in step], signs)
        flat = [each for step in outputs for each in step]
        try:
            found = torch.autograd.grad(flat, results, chosen, retain_graph=True, allow_unused=True)
        except (RuntimeError, NotImplementedError) as error:
            raise NoGradientError from error
        yield [torch.zeros(()) if each is None else each for each in found]


def _is_tracked(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_tracked, value))
    return isinstance(value, Tensor) and value.requires_grad


def _positions(tensor: Tensor) -> int:
    return max(math.prod(tensor.shape[:-1]), 1)
