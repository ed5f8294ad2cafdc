"""One profile against another: the same parts of the model, timed on both sides, and noise told apart."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inspector.errors import InspectorError
from inspector.findings import Finding, Severity, doubt, remark
from inspector.formats.captured_runs import RanOn, digest
from inspector.formats.files import Files
from inspector.profile.alignment import Renames, align
from inspector.profile.analysis import Analysis, Row
from inspector.profile.clock import CYCLES
from inspector.profile.intervals import Floats, Indices
from inspector.profile.totals import placed_events, sum_by_run

SLOWER, FASTER, SAME = "slower", "faster", "same"
MINOR, NOISE, UNCERTAIN = "minor", "within noise", "too few runs"
ALIGNMENTS = ("node", "module", "op")
JUDGED_COLUMNS = (
    *("verdict", "p50", "baseline_p50", "change", "ratio"),
    *("p25", "p75", "baseline_p25", "baseline_p75", "count", "baseline_count"),
)
PART_COLUMNS = ("method", "name", "module", "source", *JUDGED_COLUMNS, "aten_nodes")
MIN_RUNS = MIN_SESSIONS = 5
# With fewer sessions, this much is put down to noise: another core, clock rate or load can do that.
_SESSION_FACTOR = 3.0
_STEADY = 0.02
_ONE_SIDED_Z, _TWO_SIDED_Z = 2.326, 2.576  # p < 0.01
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
        if not self.comparable or (SLOWER not in verdicts and any(map(is_unsettled, self.methods))):
            return "inconclusive"
        return next((verdict for verdict in (SLOWER, NOISE, FASTER) if verdict in verdicts), SAME)

    @property
    def doubts(self) -> list[Finding]:
        """The notes that say why it is inconclusive."""
        return [each for each in self.notes if each.severity is Severity.DOUBT]


@dataclass(frozen=True)
class _Sample:
    """The time of each run, and the number of the dump that holds it. A dump stands for a session."""

    times: Floats
    sessions: Indices

    @property
    def session_medians(self) -> Floats:
        return np.array([np.median(self.times[self.sessions == each]) for each in np.unique(self.sessions)])


def is_unsettled(row: Row) -> bool:
    """Whether a run may have become slower than the threshold allows, though the dumps do not prove it."""
    return bool(row["verdict"] == UNCERTAIN or (row["verdict"] == NOISE and row["change"] > 0))


def compare(
    current: Analysis, baseline: Analysis, by: str, threshold: float, renames: Renames
) -> TimeComparison:
    if by not in ALIGNMENTS:
        raise InspectorError(f"Cannot align by {by!r}. Choose from {', '.join(ALIGNMENTS)}.")
    if not 0 <= threshold < math.inf:
        raise InspectorError(f"{threshold} is not a threshold. Give a share of the time, such as 0.05.")
    factor = _common_unit(current, baseline)
    pairs, notes = _method_pairs(current, baseline)
    comparable = True
    if any((ran_on := _ran_on(side.files)) and ran_on.is_emulated for side in (current, baseline)):
        notes.append(doubt("one_side_is_emulated"))
        comparable = False
    # With the same program on the same device, any difference is the device's noise.
    is_same_setup = _is_same_setup(current.files, baseline.files)
    notes += [remark("same_program_timed")] if is_same_setup else []
    counts_cycles = all(side.timings.clock.source_unit == CYCLES for side in (current, baseline))
    methods, rows = [], []
    for ours, theirs in pairs:
        now, before = current.timings.run_times(ours), baseline.timings.run_times(theirs) * factor
        if (ours in current.selection.distorted) != (theirs in baseline.selection.distorted):
            notes.append(doubt("one_side_logged_tensors"))
            comparable = False
        if not (now.any() and before.any()):
            notes.append(doubt("one_side_is_zero"))
            comparable = False
        sessions = _sessions(current, ours), _sessions(baseline, theirs)
        judge = partial(_judge, sessions, math.inf if is_same_setup else threshold, counts_cycles)
        methods.append({"method": ours or theirs, **judge(now, before, 0.0)})
        sides = [placed_events(current, ours), renames.applied_to(placed_events(baseline, theirs))]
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
            found.append(row | judge(*times, floor) | {"aten_nodes": list(place.aten_nodes)})
        rows += sorted(found, key=lambda row: -abs(row["change"]))
    if any(row["verdict"] == NOISE for row in methods):
        notes.append(doubt("noise_between_sessions", count=MIN_SESSIONS))
    if any(row["verdict"] == UNCERTAIN for row in methods):
        notes.append(doubt("too_few_runs", count=MIN_RUNS))
    notes += [
        *current.notes,
        *(remark("of_baseline", note=each) for each in baseline.notes if each not in current.notes),
    ]
    return TimeComparison(
        current, baseline, aligned, threshold, methods, rows, list(dict.fromkeys(notes)), comparable
    )


def _ran_on(files: Files) -> RanOn | None:
    return files.captured.ran_on if files.captured else None


def _is_same_setup(ours: Files, theirs: Files) -> bool:
    """One program may well be timed on two devices or runtimes. Only `capture` records on which."""
    setups = [each and replace(each, peak_bytes=None) for each in map(_ran_on, (ours, theirs))]
    return setups[0] is not None and setups[0] == setups[1] and is_same_program(ours, theirs)


def is_same_program(ours: Files, theirs: Files) -> bool:
    """Whether both have a program, and it and its data files are the same to the byte."""
    if ours.program_source is None or theirs.program_source is None:
        return False
    sides = [[ours.program_source], [theirs.program_source]]
    for sources, files in zip(sides, (ours, theirs), strict=True):
        sources += [each.source for each in files.data_files]
    if sorted(map(len, sides[0])) != sorted(map(len, sides[1])):
        return False
    return {digest(each.data) for each in sides[0]} == {digest(each.data) for each in sides[1]}


def _sessions(side: Analysis, method: str | None) -> Indices:
    numbers = {dump: number for number, dump in enumerate(side.files.dumps)}
    return np.array([numbers[side.timings.timeline.blocks[at].dump] for at in side.timings.runs[method]])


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


def _judge(
    sessions: tuple[Indices, Indices],
    threshold: float,
    counts_cycles: bool,
    now: Floats,
    before: Floats,
    floor: float,
) -> Row:
    """A change counts when the medians differ enough, and neither runs nor sessions vary by as much."""
    (low, median, high), (low_before, median_before, high_before) = (
        np.percentile(times, [25, 50, 75]).tolist() for times in (now, before)
    )
    change = median - median_before
    fewest = min(len(now), len(before))
    # A simulator counts the same cycles every time.
    exact = fewest > 1 and np.ptp(now) == 0 and np.ptp(before) == 0
    if threshold == math.inf or abs(change) <= threshold * median_before:
        verdict = SAME
    elif abs(change) <= floor:
        verdict = MINOR
    elif fewest < MIN_RUNS and not exact:
        verdict = UNCERTAIN
    elif exact or (
        (low > high_before or high < low_before)
        and abs(_rank_z(now, before)) > _ONE_SIDED_Z
        and _outlasts_sessions(_Sample(now, sessions[0]), _Sample(before, sessions[1]), counts_cycles)
    ):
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


def _outlasts_sessions(now: _Sample, before: _Sample, counts_cycles: bool) -> bool:
    """Whether the difference is more than one session may differ from the next."""
    ours, theirs = now.session_medians, before.session_medians
    if min(len(ours), len(theirs)) >= MIN_SESSIONS:
        return abs(_rank_z(ours, theirs)) > _TWO_SIDED_Z
    # A microcontroller has no other load, and its count of cycles does not depend on the clock rate.
    is_steady = counts_cycles and all(np.ptp(s.times) <= _STEADY * np.median(s.times) for s in (now, before))
    factor = 1 + _STEADY if is_steady else _SESSION_FACTOR
    return bool(ours.min() > factor * theirs.max() or theirs.min() > factor * ours.max())


def _rank_z(now: Floats, before: Floats) -> float:
    """The Mann-Whitney statistic in standard deviations. Ties are not corrected for, which is cautious."""
    ordered = np.sort(before)
    wins = (np.searchsorted(ordered, now, "left") + np.searchsorted(ordered, now, "right")).sum() / 2
    pairs = len(now) * len(before)
    return float(wins - pairs / 2) / math.sqrt(pairs * (len(now) + len(before) + 1) / 12)
