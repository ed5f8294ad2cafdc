"""Compares two lists of a model's outputs. Every command lines them up here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from inspector.numerics.judgment import is_within_floor
from inspector.numerics.metrics import comparable, compare
from inspector.numerics.rounding import EPS, epsilon

# Outputs this many float32 ulps apart agree without a closer look.
_AGREEING_ULPS = 64
# An element at or below this is masked: models add -1e4, -1e9 or the lowest float to rule a logit out.
_MASKED, _MASK_ROUNDING = -9e3, 1e-2


def aligned(actual: Sequence[Any], expected: Sequence[Any]) -> list[tuple[Tensor, Tensor]] | None:
    """Pairs of tensors, or `None` unless every output has a partner of its shape.

    Numbers become tensors. An output that is `None` is left out, as the runtime leaves it out.
    """
    sides = [
        [
            torch.as_tensor(each) if isinstance(each, int | float) else each
            for each in side
            if each is not None
        ]
        for side in (actual, expected)
    ]
    if len(sides[0]) != len(sides[1]) or not all(map(comparable, *sides)):
        return None
    return list(zip(*sides, strict=True))


def distance(actual: Sequence[Any], expected: Sequence[Any]) -> float | None:
    """The worst output's relative error. An output that should be all zeros counts by its largest element."""
    errors = [compare(*_without_masks(*pair)) for pair in aligned(actual, expected) or ()]
    return max((each.rel_l2 if each.reference_energy else each.max_abs for each in errors), default=None)


def noise(actual: Sequence[Any], expected: Sequence[Any]) -> float:
    """The error's power over the signal's, averaged over the floating-point outputs, or else over all."""
    if (pairs := aligned(actual, expected)) is None:
        return math.inf
    pairs = [pair for pair in pairs if pair[1].is_floating_point()] or pairs
    return fmean([compare(*_without_masks(*pair)).rel_l2 ** 2 for pair in pairs] or [0.0])


def agree(actual: Sequence[Any], expected: Sequence[Any]) -> bool:
    """A quick test that needs no graph. False only asks for a closer look."""

    def is_near(mine: Tensor, theirs: Tensor) -> bool:
        # In a narrow type, one ulp is already more than most faults.
        eps = epsilon(theirs.dtype, 0)
        floor = min(_AGREEING_ULPS * eps, max(eps, _AGREEING_ULPS * EPS))
        return is_within_floor(mine, theirs, floor, compare(mine, theirs))

    pairs = aligned(actual, expected)
    return pairs is not None and all(is_near(*pair) for pair in pairs)


@dataclass(frozen=True)
class Agreement:
    mismatched: int
    max_abs: float
    rel_l2: float


def agreement(actual: Sequence[Any], expected: Sequence[Any], rtol: float, atol: float) -> Agreement | None:
    """Over all outputs, for a test case. `None` where they cannot be compared."""
    if not (pairs := aligned(actual, expected)):
        return None
    errors = [compare(*pair) for pair in pairs]
    mismatched = sum(int(outside(*pair, rtol, atol).sum()) for pair in pairs)
    return Agreement(mismatched, max(each.max_abs for each in errors), max(each.rel_l2 for each in errors))


def outside(actual: Tensor, expected: Tensor, rtol: float, atol: float) -> Tensor:
    """The elements that `torch.isclose` refuses. An integer or a boolean has no relative tolerance."""
    if expected.is_floating_point() or expected.is_complex() or actual.is_floating_point():
        wide = torch.complex128 if expected.is_complex() else torch.float64
        return ~torch.isclose(actual.to(wide), expected.to(wide), rtol, atol, equal_nan=True)
    return (actual.long() - expected.long()).abs() > int(min(atol, 2**62))


def _without_masks(actual: Tensor, expected: Tensor) -> tuple[Tensor, Tensor]:
    """A mask that both sides have would hide the error of all other elements."""
    if not expected.is_floating_point() or expected.element_size() == 1 or not (expected <= _MASKED).any():
        return actual, expected
    is_masked = (expected <= _MASKED) & torch.isclose(actual.to(expected.dtype), expected, _MASK_ROUNDING)
    rest = expected[~is_masked].nan_to_num(0, 0, 0).abs()
    # Values that merely are large have no gap between them and the rest.
    is_mask = len(rest) and float(rest.max()) < -_MASKED / 2
    return (actual[~is_masked], expected[~is_masked]) if is_mask else (actual, expected)
