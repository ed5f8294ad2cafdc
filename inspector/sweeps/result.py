"""A sweep's results, as plain records. docs/sweeps.md describes the columns."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from inspector.findings import Finding

# Where the user gives no metric: with labels, and without.
ACCURACY, RELATIVE_ERROR, OWN_METRIC = "accuracy", "relative error", "metric"


@dataclass(frozen=True, slots=True)
class SampleResult:
    """A stage that failed has no score, and `failure` says why the first one did."""

    index: int
    name: str | None
    scores: Mapping[str, float]
    # The stages whose decision is not the first stage's. `None` for an output that decides nothing.
    flips: tuple[str, ...] | None = None
    # Of the last stage's output, against the first one's.
    noise: float | None = None
    failure: Finding | None = None

    def harm(self, stages: Sequence[str], metric_name: str) -> tuple[float, float, int] | None:
        """Orders the samples that ran to the end, in the same way whichever finishes first."""
        if self.noise is None or not {stages[0], stages[-1]} <= set(self.scores):
            return None
        first, last = self.scores[stages[0]], self.scores[stages[-1]]
        if metric_name == ACCURACY:
            lost = first - last
        elif math.isinf(first):
            lost = last if first < 0 else -last
        else:
            # The user's metric may rise or fall with the damage.
            lost = abs(last - first)
        return math.inf if math.isnan(lost) else lost, self.noise, -self.index


@dataclass(frozen=True)
class StageScore:
    """`change` is against the first stage, sample by sample. Each has a 95% confidence interval."""

    stage: str
    mean: float
    low: float
    high: float
    change: float
    change_low: float
    change_high: float
    flipped: int
    samples: int


SCORE_COLUMNS = tuple(each.name for each in fields(StageScore))


@dataclass(frozen=True)
class SweepResult:
    stages: tuple[str, ...]
    metric_name: str
    scores: tuple[StageScore, ...]
    samples: tuple[SampleResult, ...]
    # The index of the sample.
    worst: int | None
    # Why it ended early, if it did.
    stop: Finding | None
