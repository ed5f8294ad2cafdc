"""The one test of a guess: replay it, and judge the device's tensors against that replay."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import torch

from inspector.findings import Finding
from inspector.numerics.judgment import Judgment, judge
from inspector.numerics.metrics import Metrics, comparable, compare
from inspector.numerics.replay import Replay
from inspector.numerics.rounding import epsilon
from inspector.numerics.tolerance import Tolerance
from inspector.replay.evaluate import Interceptor

# A hypothesis explains an error only if it leaves less than this share of it.
_LEFT_OVER = 0.5
# An app may have computed a guessed value in another order than we did, and so be this many ulps from it.
_GUESS_ULPS = 64


class Effect(Enum):
    """What becomes of a tensor that a hypothesis explains."""

    INNOCENT = auto()  # It is judged as the hypothesis has it. The finding, if any, blames something else.
    UNCHECKED = auto()  # Nothing can be said about it, and the finding says why.
    CULPRIT = auto()  # It stays a culprit, and the finding names its fault.


@dataclass(frozen=True)
class Hypothesis:
    """A way in which the device's run may differ from the replay, with the finding to report if it does."""

    finding: Finding | None
    # Other values for what the nodes read: a weight, an input, an earlier result.
    values: Mapping[str, Any] = field(default_factory=dict)
    # Results that stand in each other's place: for a logged tensor's value, the value that it really holds.
    holds: Mapping[str, str] = field(default_factory=dict)
    # Other arithmetic: variants of the backend's kernels, or a change to every node.
    variants: Collection[str] = ()
    alter: Interceptor | None = None
    effect: Effect = Effect.INNOCENT
    # The replays whose results the guess was computed from. They agree by construction, so prove nothing.
    fitted_to: Collection[Replay] = ()
    # True where `values` were computed here, and the device's may be rounded differently.
    is_rounded: bool = False

    def replay(self, plain: Replay) -> Replay:
        return replace(plain.given(self.values), chosen_variants=self.variants, alter=self.alter)


@dataclass(frozen=True)
class Observation:
    """A tensor that the device logged, and the replay that should give it."""

    value: str
    device: Any
    replay: Replay
    tolerance: Tolerance | None = None

    @cached_property
    def error(self) -> Metrics | None:
        return _error(self.device, self.replay, self.value)


@dataclass(frozen=True)
class Confirmation:
    # Under the hypothesis, one for each observation. Empty unless all of them pass.
    judgments: Sequence[Judgment] = ()
    # True where it also explains an error that it was not fitted to.
    is_confirmed: bool = False
    # True where it explains only those that it was fitted to.
    is_only_fitted: bool = False


def confirm(hypothesis: Hypothesis, observations: Sequence[Observation]) -> Confirmation:
    replays = {each.replay: hypothesis.replay(each.replay) for each in observations}
    judgments, explained = [], []
    for each in observations:
        again, value = replays[each.replay], hypothesis.holds.get(each.value, each.value)
        error, before = _error(each.device, again, value), each.error
        # Judging may take many replays, so a guess that fits worse than the plain replay is dropped first.
        if error is None or (
            before and error.rel_l2 > 2 * max(before.rel_l2, again.floor.relative, _slack(hypothesis, each))
        ):
            return Confirmation()
        judgment = judge(each.device, again.expectation(value), each.tolerance, error)
        if judgment.failed and error.rel_l2 >= _slack(hypothesis, each):
            return Confirmation()
        judgments.append(judgment)
        if (
            before is None
            or before.mismatched > error.mismatched
            or error.error_norm < _LEFT_OVER * before.error_norm
        ):
            explained.append(each.replay)
    is_confirmed = any(each not in hypothesis.fitted_to for each in explained)
    return Confirmation(judgments, is_confirmed, bool(explained) and not is_confirmed)


def _error(device: Any, replay: Replay, value: str) -> Metrics | None:
    expected = replay.expectation(value)
    return (
        compare(expected.real(device), expected.real(expected.value))
        if comparable(device, expected.value)
        else None
    )


def _slack(hypothesis: Hypothesis, observation: Observation) -> float:
    is_float32 = observation.device.dtype == torch.float32
    return _GUESS_ULPS * epsilon(torch.float32, 0) if hypothesis.is_rounded and is_float32 else 0.0
