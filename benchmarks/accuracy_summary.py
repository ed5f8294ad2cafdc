"""Turns the accuracy benchmark's trials into figures."""

from __future__ import annotations

import statistics
from typing import Any

from benchmarks.architectures import REPORTED, TUNED

Trial = dict[str, Any]
MUST_FIND = 1e-4
# Stands for the backend in a trial that plants a cause.
CAUSES = "causes"


def summarize(trials: list[Trial]) -> str:
    lines = []
    planted = [trial for trial in trials if trial["backend"] != CAUSES]
    for label, names in (("tuned on", TUNED), ("only reported", REPORTED)):
        chosen = [trial for trial in planted if trial["architecture"] in names]
        for backend in dict.fromkeys(trial["backend"] for trial in chosen):
            lines += [
                f"\n{backend}, {label}",
                *_ours([each for each in chosen if each["backend"] == backend]),
            ]
    lines += _causes([trial for trial in trials if trial["backend"] == CAUSES])
    compared = [trial for trial in trials if trial["gaps"] is not None]
    return "\n".join([*lines, *(_incumbent(compared) if compared else [])])


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def _ours(trials: list[Trial]) -> list[str]:
    healthy = [trial for trial in trials if trial["kind"] == "healthy"]
    faulty = [trial for trial in trials if trial["kind"] != "healthy"]
    large = [trial for trial in faulty if trial["moved"] >= MUST_FIND]
    named, missed = ([t for t in faulty if t["named"] is wanted] for wanted in (True, False))
    by_size = [
        (size, [t["named"] for t in faulty if t["size"] == size])
        for size in sorted({t["size"] for t in faulty} - {None})
    ]
    spans = [trial["span"] for trial in named] or [0]
    return [
        f"  named, of faults that move a tensor by {MUST_FIND:g} or more: "
        f"{_share(sum(t['named'] for t in large), len(large))}",
        f"  innocent nodes blamed: {sum(t['innocent'] for t in trials)} in {len(trials)} runs",
        f"  healthy runs that match: {_share(sum(t['verdict'] == 'match' for t in healthy), len(healthy))}",
        f"  smallest move found: {min((t['moved'] for t in named), default=0):.1e}",
        f"  largest move missed: {max((t['moved'] for t in missed), default=0):.1e}",
        f"  ATen nodes in a culprit: median {statistics.median(spans):g}, most {max(spans)}",
        "  named, by size: " + ", ".join(f"{size:g}: {sum(found)}/{len(found)}" for size, found in by_size),
    ]


def _causes(trials: list[Trial]) -> list[str]:
    lines = [f"\nthe right cause and no other: {_share(sum(t['named'] for t in trials), len(trials))}"]
    for cause in dict.fromkeys(trial["kind"] for trial in trials):
        alike = [trial for trial in trials if trial["kind"] == cause]
        missed = [f"{t['architecture']} ({t['verdict']})" for t in alike if not t["named"]]
        innocent = sum(trial["innocent"] for trial in alike)
        lines.append(
            f"  {cause}: {len(alike) - len(missed)} of {len(alike)}, innocent {innocent}, missed {missed}"
        )
    return lines


def _incumbent(trials: list[Trial]) -> list[str]:
    healthy = [trial for trial in trials if trial["kind"] == "healthy"]
    large = [trial for trial in trials if trial["moved"] >= MUST_FIND]

    def first_over(trial: Trial, threshold: float) -> bool | None:
        return next((is_right for gap, is_right in trial["gaps"] if gap > threshold), None)

    def right_answers(threshold: float) -> int:
        return sum(first_over(t, threshold) is True for t in large) + sum(
            first_over(t, threshold) is None for t in healthy
        )

    # One threshold for all models, chosen in hindsight.
    best = max((10 ** (exponent / 2) for exponent in range(-40, 1)), key=right_answers)
    largest = [max(trial["gaps"], key=lambda row: row[0])[1] if trial["gaps"] else None for trial in large]
    first = [first_over(trial, best) for trial in large]
    alarms = sum(first_over(trial, best) is not None for trial in healthy)
    return [
        f"\nside by side, on {len(large)} faults that move a tensor by {MUST_FIND:g} or more and "
        f"{len(healthy)} healthy runs",
        f"  etinspect: named {_share(sum(t['named'] for t in large), len(large))}, innocent "
        f"{sum(t['innocent'] > 0 for t in large)}",
        f"  incumbent, largest MSE: named {_share(largest.count(True), len(large))}, innocent "
        f"{largest.count(False)}",
        f"  incumbent, first MSE over {best:.0e}: named {_share(first.count(True), len(large))}, innocent "
        f"{first.count(False)}, alarms on healthy runs {alarms}",
        f"  the incumbent raised or gave no row in {sum(not t['gaps'] for t in trials)} of "
        f"{len(trials)} runs",
    ]
