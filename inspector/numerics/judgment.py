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
from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.grids import Grid
from inspector.numerics.metrics import Metrics, comparable, compare
from inspector.numerics.tolerance import Tolerance
from inspector.replay.evaluate import Missing

_log = logging.getLogger(__name__)
# The errors that float16 arithmetic makes lie between these.
_HALF_ERRORS = (3e-5, 0.1)
# Below this, an allowance is only the room for flushed subnormals, which is not worth showing.
_NEGLIGIBLE = 1e-20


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
    evidence = tuple(filter(None, (form, _failed_test(error, judgment.limits))))
    return replace(judgment, evidence=evidence, fits_float16=fits)


def _by_rounding(real: torch.Tensor, expected: Expectation, error: Metrics) -> Judgment:
    limits = floor_allowance(expected.floor, error)
    if limits.admits(error):
        return Judgment(False, error, limits, expected.floor)
    try:
        limits = limits.widened(expected.measure(real))
    except Exception as failure:  # A smaller allowance would turn our own bug into blame.
        _log.debug("The allowance could not be measured.", exc_info=True)
        return Judgment(True, error, excuse=remark("unmeasured", reason=Quoted(repr(failure))))
    share = error.relative(limits.norm) if error.reference_energy else None
    return Judgment(
        not limits.admits(error), error, limits, share and (share if share > _NEGLIGIBLE else 0.0)
    )


def _form(real: torch.Tensor, reference: torch.Tensor, error: Metrics) -> Finding | None:
    if error.mismatched:
        return remark("nonfinite_counts", actual=error.nonfinite, expected=error.reference_nonfinite)
    return describe_fault(real, reference)


def _failed_test(error: Metrics, limits: Allowance | None) -> Finding | None:
    if limits is None or error.mismatched or error.error_norm > limits.norm:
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
