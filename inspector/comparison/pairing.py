"""Which layer of the new build is which layer of the old one.

No single sign is reliable. Node names shift when a line is added, module names shift when a layer is put
into a `Sequential`, and the order changes when two lines are swapped. So the surest signs pair first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from inspector.comparison.layers import ComparedLayer

Pairs = dict[ComparedLayer, ComparedLayer]
# What two layers may have in common, and how much that says. The first two alone can make a pair.
_SIGNS: tuple[tuple[Callable[[ComparedLayer], Hashable], int], ...] = (
    (lambda layer: layer.op, 5),
    (lambda layer: layer.module, 2),
    (lambda layer: frozenset(each.content for each in layer.weights), 4),
    (lambda layer: repr(layer.attributes), 1),
    (lambda layer: tuple(layer.input_shapes), 1),
    (lambda layer: layer.line, 1),
)
_CERTAIN = 50
_PAIR, _SKIP_NEW, _SKIP_OLD = range(3)


def paired_layers(new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> Pairs:
    """For each new layer that has one, its old counterpart."""
    pairs = _by_weights(new, old)
    _add_by_data_flow(pairs, new, old)
    if len(pairs) < min(len(new), len(old)):
        _add_by_order(pairs, new, old)
        _add_by_data_flow(pairs, new, old)
    return pairs


def _by_weights(new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> Pairs:
    """Layers that kept their module and their weights, where no other layer has the same weights."""
    sides: list[dict[Hashable, list[ComparedLayer]]] = [defaultdict(list), defaultdict(list)]
    for side, layers in zip(sides, (new, old), strict=True):
        for layer in (each for each in layers if each.weights):
            side[layer.content].append(layer)
    groups = ((ours, sides[1][key]) for key, ours in sides[0].items())
    return {a[0]: b[0] for a, b in groups if len(a) == len(b) == 1 and a[0].module == b[0].module}


def _add_by_data_flow(pairs: Pairs, new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> None:
    """Layers that compute the same from the same inputs, unless their module says that they are others."""
    taken = set(pairs.values())
    waiting: dict[Hashable, list[ComparedLayer]] = defaultdict(list)
    for layer in (each for each in old if each not in taken):
        waiting[layer.content, layer.module, tuple(layer.inputs)].append(layer)
    for layer in (each for each in new if each not in pairs):
        inputs = tuple(
            pairs.get(each, each) if isinstance(each, ComparedLayer) else each for each in layer.inputs
        )
        if found := waiting.get((layer.content, layer.module, inputs)):
            pairs[layer] = found.pop(0)


def _add_by_order(pairs: Pairs, new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> None:
    """The alignment of the two sequences that has the most in common, as Needleman and Wunsch find it."""
    ours, theirs = _coded(new, old)
    weights = np.array([weight for _, weight in _SIGNS])
    position = {layer: at for at, layer in enumerate(old)}
    taken = set(pairs.values())
    is_free = np.array([layer not in taken for layer in old])
    best = np.zeros(len(old) + 1, np.int64)
    moves = np.empty((len(new), len(old)), np.uint8)
    for row, layer in enumerate(new):
        if layer in pairs:
            scores = np.where(np.arange(len(old)) == position[pairs[layer]], _CERTAIN, -1)
        else:
            shared = theirs == ours[row]
            scores = np.where(shared[:, :2].any(axis=1) & is_free, shared @ weights, -1)
        paired, skipped = best[:-1] + scores, best[1:].copy()
        best[1:] = np.maximum.accumulate(np.maximum(paired, skipped))
        moves[row] = np.select([best[1:] == skipped, best[1:] == best[:-1]], [_SKIP_NEW, _SKIP_OLD], _PAIR)
    row, column = len(new) - 1, len(old) - 1
    while row >= 0 and column >= 0:
        move = int(moves[row, column])
        if move == _PAIR:
            pairs[new[row]] = old[column]
        row, column = row - (move != _SKIP_OLD), column - (move != _SKIP_NEW)


def _coded(new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> list[NDArray[np.int64]]:
    """For each side, a number for each sign of each layer. Equal signs get equal numbers."""
    codes: dict[Hashable, int] = {}
    return [
        np.array([[codes.setdefault(sign(layer), len(codes)) for sign, _ in _SIGNS] for layer in layers])
        for layers in (new, old)
    ]
