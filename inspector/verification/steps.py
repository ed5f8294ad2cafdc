"""Judges a quantized output in steps of its scale, where no record allows an exact replay.

An integer kernel rounds some ties the other way than PyTorch, and later layers enlarge that step.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from inspector.findings import Finding, doubt, fault, remark
from inspector.numerics.judgment import BLUNT
from inspector.numerics.metrics import compare

# Outputs are accepted up to the first number of steps. Up to the second, they are too close to call.
_STEPS_ACCEPTED, _STEPS_IN_DOUBT = 3, 8
_LEVELS, _FLOAT32_ERROR = 255, 1e-3
# Ties go either way. An error is a bias when it is this many standard errors from none, and also at least
# this share of a step, or of the values.
_BIAS_DEVIATIONS, _LEAST_OFFSET, _LEAST_FACTOR = 5, 0.25, 5e-3
_FEWEST_BIASED = 4
# Where more of the elements than this are off, a small fault would look the same as ties.
_MOST_MOVED = 1 / 3


def step_among(scales: Iterable[float], outputs: Sequence[Tensor]) -> float | None:
    """The largest of these scales that has all the values on its 8-bit grid."""
    if not outputs or any(each.dtype != torch.float32 for each in outputs):
        return None
    values = torch.cat([each.flatten() for each in outputs]).unique().double()
    # Each side may round a level's float in its own way.
    if len(values) > len(outputs) * (_LEVELS + 1):
        return None
    for scale in sorted((each for each in scales if each > 0), reverse=True):
        steps = values / scale
        if (
            steps.any()
            and (steps.abs() <= _LEVELS + 1).all()
            and ((steps - steps.round()).abs() <= _FLOAT32_ERROR).all()
        ):
            return scale
    return None


def possible_scales(outputs: Sequence[Tensor]) -> list[float]:
    """All that could have the largest value on an 8-bit grid. They are guesses, and so excuse nothing."""
    largest = max(
        (float(each.abs().max()) for each in outputs if each.numel() and each.is_floating_point()), default=0
    )
    return [largest / levels for levels in range(1, _LEVELS + 1)]


def judged_in_steps(actual: Tensor, expected: Tensor, step: float) -> Finding:
    error = compare(actual, expected)
    steps = error.max_abs / step
    if not steps <= _STEPS_IN_DOUBT + 0.5:
        return fault("case_differs", None)
    if _is_biased(actual, expected, step):
        return fault("case_biased", None)
    moved = float(((actual - expected).abs() > step / 2).float().mean())
    if steps > _STEPS_ACCEPTED + 0.5 or error.rel_l2 > BLUNT or moved > _MOST_MOVED:
        return doubt("case_too_close", steps=round(steps), error=error.rel_l2)
    return remark("case_within_steps", steps=_STEPS_ACCEPTED)


def _is_biased(actual: Tensor, expected: Tensor, step: float) -> bool:
    gaps, values = (actual.double() - expected.double()).flatten(), expected.double().flatten()
    if int(gaps.count_nonzero()) < _FEWEST_BIASED:
        return False
    for direction, least in ((torch.ones_like(values), _LEAST_OFFSET * step), (values, _LEAST_FACTOR)):
        amount = gaps @ direction / (direction @ direction)
        standard_error = (gaps - amount * direction).std() / direction.norm()
        if abs(amount) >= max(least, float(_BIAS_DEVIATIONS * standard_error)):
            return True
    return False
