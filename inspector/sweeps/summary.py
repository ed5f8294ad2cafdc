"""Merges the samples' results into a score for each stage."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from inspector.sweeps.result import ACCURACY, OWN_METRIC, RELATIVE_ERROR, SampleResult, StageScore

_CONFIDENCE = 0.95
# The values that each metric can take. No interval reaches beyond them.
_RANGES = {ACCURACY: (0.0, 1.0), RELATIVE_ERROR: (0.0, math.inf), OWN_METRIC: (-math.inf, math.inf)}


def stage_scores(
    stages: Sequence[str], samples: Sequence[SampleResult], metric_name: str = OWN_METRIC
) -> tuple[StageScore, ...]:
    least, most = _RANGES[metric_name]
    found = []
    for stage in stages:
        scored = [each for each in samples if stage in each.scores]
        pairs = [(each.scores[stage], each.scores[stages[0]]) for each in scored if stages[0] in each.scores]
        changes = [0.0 if score == first else score - first for score, first in pairs]
        values = [each.scores[stage] for each in scored]
        is_count = any(values) and set(values) <= {0.0, 1.0}
        flipped = sum(stage in (each.flips or ()) for each in scored)
        score = _proportion(values) if is_count else _mean(values, least, most)
        found.append(
            StageScore(stage, *score, *_mean(changes, least - most, most - least), flipped, len(scored))
        )
    return tuple(found)


def _proportion(values: Sequence[float]) -> tuple[float, float, float]:
    """Wilson's interval, which has a width even where every sample is right."""
    test = stats.binomtest(int(sum(values)), len(values))
    low, high = test.proportion_ci(_CONFIDENCE, "wilson")
    return float(test.statistic), float(low), float(high)


def _mean(values: Sequence[float], least: float, most: float) -> tuple[float, float, float]:
    """Student's interval."""
    mean = sum(values) / len(values) if values else math.nan
    if len(values) < 2 or not math.isfinite(mean):
        return mean, math.nan, math.nan
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    reach = error * float(stats.t.ppf((1 + _CONFIDENCE) / 2, len(values) - 1))
    return mean, max(mean - reach, least), min(mean + reach, most)
