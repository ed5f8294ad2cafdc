"""One profile against another: the same parts of the model, timed on both sides, and noise told apart."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.profile.alignment import align
from inspector.profile.analysis import Analysis, Row
from inspector.profile.intervals import Floats
from inspector.profile.totals import placed_events, sum_by_run

SLOWER, FASTER, SAME = "slower", "faster", "same"
MINOR, NOISE, UNCERTAIN = "minor", "within noise", "too few runs"
ALIGNMENTS = ("node", "module", "op")
JUDGED_COLUMNS = (
    *("verdict", "p50", "baseline_p50", "change", "ratio"),
    *("p25", "p75", "baseline_p25", "baseline_p75", "count", "baseline_count"),
)
PART_COLUMNS = ("method", "name", "module", "source", *JUDGED_COLUMNS, "aten_nodes")
MIN_RUNS = 5
_ONE_SIDED_Z = 2.326  # p < 0.01
# A part is not called slower or faster for a change that the whole run cannot show.
_SMALLEST_SHARE = 0.01


@dataclass(frozen=True)
class TimeComparison:
    """`methods` has a row for each method's whole run, and `rows` its parts, largest change first."""

    current: Analysis
    baseline: Analysis
    by: str
    threshold: float
    methods: list[Row]
    rows: list[Row]
    notes: list[Finding]
    comparable: bool

    @property
    def verdict(self) -> str:
        verdicts = {row["verdict"] for row in self.methods}
        if not self.comparable:
            return "inconclusive"
        if SLOWER not in verdicts and UNCERTAIN in verdicts:
            return "inconclusive"
        return next((verdict for verdict in (SLOWER, NOISE, FASTER) if verdict in verdicts), SAME)


def compare(current: Analysis, baseline: Analysis, by: str, threshold: float) -> TimeComparison:
    if by not in ALIGNMENTS:
        raise InspectorError(f"Cannot align by {by!r}. Choose from {', '.join(ALIGNMENTS)}.")
    if not 0 <= threshold < math.inf:
        raise InspectorError(f"{threshold} is not a threshold. Give a share of the time, such as 0.05.")
    factor = _common_unit(current, baseline)
    pairs, notes = _method_pairs(current, baseline)
    comparable = True
    methods, rows = [], []
    for ours, theirs in pairs:
        now, before = current.timings.run_times(ours), baseline.timings.run_times(theirs) * factor
        if (ours in current.selection.distorted) != (theirs in baseline.selection.distorted):
            notes.append(remark("one_side_logged_tensors"))
            comparable = False
        if not (now.any() and before.any()):
            notes.append(remark("one_side_is_zero"))
            comparable = False
        methods.append({"method": ours or theirs, **_judge(now, before, threshold, 0.0)})
        sides = [placed_events(current, ours), placed_events(baseline, theirs)]
        labels, places, aligned = align(sides, by, notes)
        parts = sum_by_run(current, ours, labels[0]), sum_by_run(baseline, theirs, labels[1])
        floor = _SMALLEST_SHARE * float(min(np.median(before), np.median(now)))
        found: list[Row] = []
        for label, place in places.items():
            times = (
                parts[0].get(label, np.zeros_like(now)),
                parts[1].get(label, np.zeros_like(before)) * factor,
            )
            row = {"method": ours or theirs, "name": label, "module": place.module, "source": place.source}
            found.append(row | _judge(*times, threshold, floor) | {"aten_nodes": list(place.aten_nodes)})
        rows += sorted(found, key=lambda row: -abs(row["change"]))
    sessions = min(len({chosen.dump for chosen in side.selection.blocks}) for side in (current, baseline))
    if sessions == 1 and any(row["verdict"] in (SLOWER, FASTER) for row in methods):
        notes.append(remark("one_session"))
    if any(row["verdict"] == UNCERTAIN for row in methods):
        notes.append(remark("too_few_runs", count=MIN_RUNS))
    notes += [
        *current.notes,
        *(remark("of_baseline", note=each) for each in baseline.notes if each not in current.notes),
    ]
    return TimeComparison(
        current, baseline, aligned, threshold, methods, rows, list(dict.fromkeys(notes)), comparable
    )


def _common_unit(current: Analysis, baseline: Analysis) -> float:
    for side, name in ((current, "profile"), (baseline, "baseline")):
        if not side.timings.runs:
            raise InspectorError(
                f"The {name} has no run to compare. Add a dump in which the method was executed."
            )
    ours, theirs = current.timings.clock, baseline.timings.clock
    factor = theirs.factor(theirs.unit, ours.unit) or ours.factor(theirs.unit)
    if factor is None:
        raise InspectorError(
            f"The profile is in {ours.unit} and the baseline in {theirs.unit}. "
            "Give the clock rate of the side that counts cycles."
        )
    return factor


def _method_pairs(
    current: Analysis, baseline: Analysis
) -> tuple[list[tuple[str | None, str | None]], list[Finding]]:
    ours, theirs = list(current.timings.runs), list(baseline.timings.runs)
    if len(ours) == len(theirs) == 1 and None in (ours[0], theirs[0]):
        return [(ours[0], theirs[0])], []
    named = [set(side.timings.runs) & set(side.maps) for side in (current, baseline)]
    common = [method for method in ours if method in named[0] & named[1]]
    if not common:
        raise InspectorError(
            f"The profile has runs of {ours} and the baseline of {theirs}, and no file says which are the "
            "same method. Give each side its ETRecord or its program."
        )
    alone = [method for method in (*ours, *theirs) if method not in common]
    return [(method, method) for method in common], [
        remark("one_side_ran", method=method) for method in alone
    ]


def _judge(now: Floats, before: Floats, threshold: float, floor: float) -> Row:
    """A change counts when the medians differ enough, the middle halves part, and a rank test agrees."""
    (low, median, high), (low_before, median_before, high_before) = (
        np.percentile(times, [25, 50, 75]).tolist() for times in (now, before)
    )
    change = median - median_before
    fewest = min(len(now), len(before))
    # A simulator counts the same cycles every time.
    exact = fewest > 1 and np.ptp(now) == 0 and np.ptp(before) == 0
    if abs(change) <= threshold * median_before:
        verdict = SAME
    elif abs(change) <= floor:
        verdict = MINOR
    elif fewest < MIN_RUNS and not exact:
        verdict = UNCERTAIN
    elif exact or ((low > high_before or high < low_before) and abs(_rank_z(now, before)) > _ONE_SIDED_Z):
        verdict = SLOWER if change > 0 else FASTER
    else:
        verdict = NOISE
    return {
        "verdict": verdict,
        "p50": median,
        "baseline_p50": median_before,
        "change": change,
        "ratio": median / median_before if median_before else None,
        "p25": low,
        "p75": high,
        "baseline_p25": low_before,
        "baseline_p75": high_before,
        "count": len(now),
        "baseline_count": len(before),
    }


def _rank_z(now: Floats, before: Floats) -> float:
    """The Mann-Whitney statistic in standard deviations. Ties are not corrected for, which is cautious."""
    ordered = np.sort(before)
    wins = (np.searchsorted(ordered, now, "left") + np.searchsorted(ordered, now, "right")).sum() / 2
    pairs = len(now) * len(before)
    return float(wins - pairs / 2) / math.sqrt(pairs * (len(now) + len(before) + 1) / 12)
