"""The one rule by which the diff, the stages and the minimizer judge a tensor against its replay."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from inspector.findings import Finding, Quoted, Value, remark
from inspector.numerics.allowance import Allowance, floor_allowance
from inspector.numerics.elements import differences, is_evenly_within, magnitudes
from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.grids import Grid
from inspector.numerics.metrics import Metrics, comparable, compare
from inspector.numerics.tolerance import Tolerance
from inspector.replay.missing import Missing

_log = logging.getLogger(__name__)
# The errors that float16 arithmetic makes lie between these.
_HALF_ERRORS = (3e-5, 0.1)
# Below this, an allowance is only the room for flushed subnormals, which is not worth showing.
_NEGLIGIBLE = 1e-20
# A check is blunt where rounding could explain a relative error this large.
BLUNT = 0.05
# A blunt check still vouches for a tensor that is this near to a replay.
_PLAINLY_EQUAL = 1e-4


@dataclass(frozen=True)
class Expectation:
    """What a tensor should be. `Replay.expectation` makes one."""

    value: Any
    # The relative error that is accepted without a measurement.
    floor: float
    # Measures the allowance for a tensor that is past the floor. This costs several replays.
    measure: Callable[[torch.Tensor], Allowance]
    grid: Grid | None = None
    # Whether a tensor of positions differs only in its choice among equal values.
    is_tie: Callable[[torch.Tensor], bool] = lambda actual: False
    # The same in 16 bits, where the backend could be computing in those.
    in_16_bits: Callable[[], Expectation | None] = lambda: None
    # Whether the backend may have picked those without being told to.
    is_precision_open: Callable[[], bool] = lambda: False
    # An upper estimate of the relative error that `measure` would allow. This costs a replay, or a few.
    estimate: Callable[[], float | None] = lambda: 0.0
    # True for one float32 operator that adds terms up. A wide allowance then only says that its terms cancel.
    is_single_float_operator: bool = False

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.grid.real(tensor) if self.grid else tensor


@dataclass(frozen=True)
class Judgment:
    failed: bool = False
    # `None` where the two cannot be compared.
    error: Metrics | None = None
    # In the tensor's real units, and as a share of the reference's norm.
    limits: Allowance | None = None
    allowance: float | None = None
    # Why the tensor was not judged, or why its failure proves nothing.
    excuse: Finding | None = None
    # The form of the fault, and the test that failed where the relative error does not show it.
    evidence: tuple[Finding, ...] = ()
    is_tie: bool = False
    fits_float16: bool = False
    # True where it passed, but only because the allowance is so wide that it could hide a large fault.
    is_blunt: bool = False


def judge(
    actual: Any, expected: Expectation, tolerance: Tolerance | None = None, error: Metrics | None = None
) -> Judgment:
    """`tolerance` replaces the allowance. `error` saves a comparison that the caller has already made."""
    if missing := next((each for each in (actual, expected.value) if isinstance(each, Missing)), None):
        return Judgment(excuse=missing.reason)
    if not comparable(actual, expected.value):
        shapes = (str(list(getattr(each, "shape", ()))) for each in (actual, expected.value))
        return Judgment(True, excuse=remark("other_shape", actual=next(shapes), expected=next(shapes)))
    real, reference = expected.real(actual), expected.real(expected.value)
    error = error or compare(real, reference)
    if not error.is_exact and expected.is_tie(actual):
        return Judgment(error=compare(real, real), allowance=expected.floor, is_tie=True)
    if callable(tolerance):
        # The replay still needs these tensors, whatever the user's function does to its own.
        judgment = Judgment(not tolerance(real.clone(), reference.clone()), error)
    elif tolerance is not None:
        limits = Allowance(tolerance * error.reference_norm, math.inf)
        judgment = Judgment(error.rel_l2 > tolerance, error, limits, float(tolerance))
    else:
        judgment = _by_rounding(real, expected, error)
    if not judgment.failed or judgment.excuse:
        return judgment
    form = _form(real, reference, error)
    fits = tolerance is None and form is None and _fits_16_bits(actual, expected, error)
    if fits and expected.is_precision_open():
        return replace(judgment, excuse=remark("precision_open"))
    evidence = tuple(filter(None, (form, *judgment.evidence, _failed_test(error, judgment.limits))))
    return replace(judgment, evidence=evidence, fits_float16=fits)


def is_within_floor(actual: torch.Tensor, expected: torch.Tensor, floor: float, error: Metrics) -> bool:
    """The quick test. Integers and booleans have no floor."""
    if not (expected.is_floating_point() or expected.is_complex()):
        return error.is_exact
    return floor_allowance(floor, error).admits(error) and is_evenly_within(actual, expected, floor, error)


def sensitivity_of(judgment: Judgment, expected: Expectation, *, accepts_blunt: bool = False) -> float | None:
    """The largest relative error with which a tensor could have passed, or an upper estimate of that.

    `None` where the user's function judged it. `accepts_blunt` says that a blunt check counts as passed.
    """
    reference, limits = expected.real(expected.value), judgment.limits
    if judgment.is_tie or not (reference.is_floating_point() or reference.is_complex()):
        return 0.0 if limits is None or not math.isinf(limits.peak) else judgment.allowance
    if limits is None or math.isinf(limits.peak):
        return judgment.allowance
    allowance = judgment.allowance or 0.0
    if limits.elements is None:
        estimate = expected.estimate()
        allowance = 0.0 if estimate is None else max(allowance, estimate)
    if accepts_blunt or expected.is_single_float_operator:
        return allowance if allowance > _NEGLIGIBLE else 0.0
    if allowance > 2 * BLUNT:
        # Any error that the quick test does not accept would then be called blunt, and so be no match.
        return max(min(expected.floor, BLUNT), _PLAINLY_EQUAL)
    return min(allowance, BLUNT) if allowance > _NEGLIGIBLE else 0.0


def _by_rounding(real: torch.Tensor, expected: Expectation, error: Metrics) -> Judgment:
    reference, limits = expected.real(expected.value), floor_allowance(expected.floor, error)
    if is_within_floor(real, reference, expected.floor, error):
        # A tensor of subnormal numbers that were flushed is off by all of itself, and yet hides nothing.
        is_blunt = error.error_norm > floor_allowance(BLUNT, error).norm
        return Judgment(False, error, limits, expected.floor, is_blunt=is_blunt)
    try:
        limits = limits.widened(expected.measure(real))
    except Exception as failure:  # A smaller allowance would turn our own bug into blame.
        _log.debug("The allowance could not be measured.", exc_info=True)
        return Judgment(True, error, excuse=remark("unmeasured", reason=Quoted(repr(failure))))
    share = error.relative(limits.norm) if error.reference_energy else None
    judgment = Judgment(True, error, limits, share and (share if share > _NEGLIGIBLE else 0.0))
    if not limits.admits(error):
        return judgment
    if limits.elements and (wrong := limits.elements.wrong(real, reference)) is not None:
        return replace(judgment, evidence=(_wrong_elements(real[wrong], reference[wrong]),))
    is_real = reference.is_floating_point() or reference.is_complex()
    is_wide = is_real and (share or 0) > BLUNT and not expected.is_single_float_operator
    return replace(
        judgment, failed=False, is_blunt=is_wide and min(error.rel_l2, limits.nearest) > _PLAINLY_EQUAL
    )


def _wrong_elements(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    sizes = magnitudes(actual).maximum(magnitudes(expected))
    return remark(
        "small_elements_off", count=len(actual), error=float((differences(actual, expected) / sizes).median())
    )


def _form(real: torch.Tensor, reference: torch.Tensor, error: Metrics) -> Finding | None:
    if error.mismatched:
        return remark("nonfinite_counts", actual=error.nonfinite, expected=error.reference_nonfinite)
    return describe_fault(real, reference)


def _failed_test(error: Metrics, limits: Allowance | None) -> Finding | None:
    if limits is None or error.mismatched or error.error_norm > limits.norm or limits.admits(error):
        return None
    if error.largest_error <= limits.peak:
        code = "scale_bias" if error.scale_bias > error.offset_bias else "offset_bias"
        bias = max(error.scale_bias, error.offset_bias)
        return remark(code, bias=error.relative(bias), limit=error.relative(limits.bias))
    return remark("one_element_off", error=Value(error.largest_error), limit=Value(limits.peak))


def _fits_16_bits(actual: torch.Tensor, expected: Expectation, error: Metrics) -> bool:
    low, high = _HALF_ERRORS
    if actual.dtype != torch.float32 or not error.looks_like_noise or not low < error.rel_l2 < high:
        return False
    narrower = expected.in_16_bits()
    return narrower is not None and not _by_rounding(expected.real(actual), narrower, error).failed
