"""The time of two builds as an aspect of their comparison: measured now, or read from stored dumps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from inspector.comparison.builds import Build
from inspector.comparison.renames import renames_between
from inspector.comparison.result import TIME, Aspect, Thresholds
from inspector.comparison.statuses import BETTER, SAME, UNKNOWN, WORSE
from inspector.comparison.timing import NO_REAL_CLOCK, compare_times
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, Severity, doubt, fault, place, remark, warning
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.files import Files
from inspector.formats.serial_log import is_from_serial_log
from inspector.formats.source import open_source
from inspector.profile import comparison as stored
from inspector.profile.build import analyze
from inspector.profile.clock import CYCLES, choose_clock

# The parts of a slower method are timed in this many rounds of the runs, and so only roughly.
_ROUNDS_FOR_PARTS = 7
Parts = tuple[dict[str, Any], ...]


def measured_time(
    new: Build,
    old: Build,
    sessions: tuple[DeviceSession, DeviceSession],
    runs: Sequence[CapturedRun],
    method: str,
    limits: Thresholds,
) -> Aspect:
    if not limits.seconds:
        return Aspect(TIME, method, None, None, UNKNOWN, (warning("time_not_asked"),))
    timing = compare_times(
        *sessions, runs, limits.max_time / 100, limits.seconds, threads=limits.threads, method=method
    )
    findings, parts = [remark("timed_cold", method=method)] if timing.is_cold else [], Parts()
    growth = (timing.ratio or 1) - 1
    if timing.status in (WORSE, BETTER):
        profiled = [_profiled(*each, runs, limits.threads) for each in zip((new, old), sessions, strict=True)]
        try:
            parts = _parts(_compared(profiled[0], profiled[1], limits), method, 1e-9)
        except InspectorError:
            # Methods that run the same kernels cannot be told apart in a dump.
            parts = ()
    if timing.status == WORSE:
        findings.append(_slower(method, growth, limits, parts))
    elif timing.reason == NO_REAL_CLOCK:
        findings.append(doubt("time_on_emulator", device=Quoted(sessions[0].device.name)))
    elif timing.status == UNKNOWN:
        findings.append(doubt("time_undecided", method=method, growth=growth, pairs=timing.pairs))
    return Aspect(
        TIME, method, timing.old_seconds, timing.new_seconds, timing.status, tuple(findings), parts, timing
    )


def _profiled(
    build: Build, session: DeviceSession, runs: Sequence[CapturedRun], threads: int | None
) -> Build:
    source, files = (
        open_source(session.time(runs, _ROUNDS_FOR_PARTS * len(runs), threads=threads)),
        build.files,
    )
    dumps = {read_dump(source): source}
    return replace(build, files=Files(files.record, dumps, files.program, files.program_source))


def stored_times(new: Build, old: Build, limits: Thresholds) -> list[Aspect]:
    if not limits.seconds:
        return [Aspect(TIME, None, None, None, UNKNOWN, (warning("time_not_asked"),))]
    if not (new.files.dumps and old.files.dumps):
        return [Aspect(TIME, None, None, None, UNKNOWN, (doubt("times_not_stored"),))]
    times = _compared(new, old, limits)
    clock = times.current.timings.clock
    # Cycles stay cycles: no file says how fast they are.
    scale = clock.factor(clock.unit, "s") or 1.0
    aspects = []
    for row in times.methods:
        method, parts = row["method"], _parts(times, row["method"], scale)
        findings: list[Finding] = [remark("times_from_dumps", unit="seconds" if scale != 1 else clock.unit)]
        status = {stored.SLOWER: WORSE, stored.FASTER: BETTER}.get(row["verdict"], SAME)
        if not times.comparable or stored.is_unsettled(row):
            status = UNKNOWN
            findings += [replace(each, severity=Severity.DOUBT) for each in times.doubts]
        elif status == WORSE:
            findings.append(_slower(method, row["ratio"] - 1, limits, parts))
        figures = row["baseline_p50"] * scale, row["p50"] * scale
        aspects.append(
            Aspect(TIME, method, *figures, status, tuple(findings), parts if status != SAME else ())
        )
    return aspects


def _compared(new: Build, old: Build, limits: Thresholds) -> stored.TimeComparison:
    sides = []
    for files, methods in ((new.files, new.methods), (old.files, old.methods)):
        likely = CYCLES if all(map(is_from_serial_log, files.dump_sources.values())) else "ns"
        sides.append(analyze(files, methods, choose_clock(None, None, None, likely=likely)))
    return stored.compare(
        sides[0], sides[1], "module", limits.max_time / 100, renames_between(new.methods, old.methods)
    )


def _parts(times: stored.TimeComparison, method: str | None, scale: float) -> Parts:
    return tuple(
        {
            "name": row["name"],
            "source": row["source"],
            "old": row["baseline_p50"] * scale,
            "new": row["p50"] * scale,
        }
        for row in times.rows
        if row["method"] == method and row["verdict"] not in (stored.SAME, stored.MINOR)
    )


def _slower(method: str | None, growth: float, limits: Thresholds, parts: Parts) -> Finding:
    grown = max(parts, key=lambda each: each["new"] - each["old"], default=None)
    where = (remark("mostly_in", place=place(grown["name"], None, grown["source"])),) if grown else ()
    what = remark("the_time", method=method or "the method")
    return fault("grew", None, what=what, growth=growth, limit=limits.max_time / 100, where=where)
