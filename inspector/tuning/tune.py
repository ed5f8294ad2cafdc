"""A whole tuning: the inputs are split, the search runs, and its winner is checked and timed once more."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from inspector.capturing.capture import run_and_write
from inspector.capturing.folder import PROGRAM, scratch_folder, write_for_device
from inspector.comparison import timing
from inspector.device.errors import DeviceError, RunError
from inspector.device.interface import Device
from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, ranked, remark, warning
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.source import Source
from inspector.inputs.calls import Call
from inspector.lowering.calls import calls_of, converted
from inspector.lowering.explained import explained
from inspector.lowering.prepare import prepare, split_options
from inspector.lowering.quiet import quietly
from inspector.progress import progress_counter
from inspector.storage.own_folder import OwnFolder
from inspector.tuning.build import Workshop
from inspector.tuning.contender import Contender
from inspector.tuning.lines import line_gains
from inspector.tuning.options import own_changes
from inspector.tuning.reference import Reference
from inspector.tuning.result import (
    GOALS,
    INACCURATE,
    MEMORY,
    NOT_TRIED,
    TIME,
    UNDECIDED,
    WORSE,
    CandidateRow,
    LineGain,
    TuningResult,
)
from inspector.tuning.script import SCRIPT, script_files
from inspector.tuning.search import TuningSearch, Wish

_WIDE_INTERVAL = 1.3
_FORMAT = {"format": "etinspect.tuning", "format_version": 1}


def tuned(
    model: Any, inputs: Any, samples: Any, options: Mapping[str, Any], wish: Wish, device: Device
) -> TuningResult:
    started = time.monotonic()
    preparation, lowering = split_options("tune", options)
    _check(wish, device)
    convert = partial(converted, dtype=preparation["dtype"], memory_format=preparation["memory_format"])
    given, calibration = (
        [] if each is None else list(map(convert, calls_of(model, each, are_samples=True)))
        for each in (samples, preparation["calibration"])
    )
    if wish.sqnr_db is not None and not given:
        raise InspectorError(remark("bound_needs_samples"))
    split = len(given) - math.ceil(len(given) / 3)
    seen, unseen = given[:split], given[split:]
    device.start()
    with quietly(), progress_counter("Tuning", "candidates") as advance:
        if preparation["quantizer"] is None:
            preparation["calibration"] = None
        prepared = prepare(model, inputs, **preparation)
        own = own_changes(preparation["quantizer"])
        # The user's own quantizer has seen just the inputs, as it does in `capture`.
        calibration = calibration or [*prepared.calls, *(() if own else seen)]
        workshop = Workshop(prepared, lowering, calibration, own)
        references = [Reference(workshop, prepared.calls), *_references(workshop, seen)]
        search = TuningSearch(workshop, device, wish, references, started, advance)
        try:
            with explained("Lowering"):
                search.begin()
            with _keeping_the_best(search, "tuning_interrupted"):
                search.explore()
            return _concluded(search, _references(workshop, unseen), options)
        finally:
            device.release()


@contextmanager
def _keeping_the_best(search: TuningSearch, code: str) -> Iterator[None]:
    """Neither Ctrl-C nor a device that drops out may lose what the search has found."""
    try:
        with explained("Tuning"):
            yield
    except (KeyboardInterrupt, DeviceError) as error:
        # The device may have been stopped in the middle of a run.
        search.device.release()
        search.findings.append(warning(code))
        if isinstance(error, DeviceError):
            search.findings.append(warning("quoted", text=Quoted(str(error))))


def check_folder(out: Path) -> None:
    """Raises where saving would replace a file of the user's."""
    _folder(out).check((PROGRAM, SCRIPT))


def _folder(out: Path) -> OwnFolder:
    return OwnFolder(out, "tuning.json", "tune")


def _check(wish: Wish, device: Device) -> None:
    if wish.goal not in GOALS:
        raise InspectorError(f"The goal {wish.goal!r} is unknown. Use one of: {', '.join(GOALS)}.")
    if not isinstance(wish.seconds, Real) or not wish.seconds > 0:
        raise InspectorError(f"The budget is {wish.seconds!r}. Give a number of seconds above 0.")
    if wish.sqnr_db is not None and not (isinstance(wish.sqnr_db, Real) and math.isfinite(wish.sqnr_db)):
        raise InspectorError(f"The bound on the SQNR is {wish.sqnr_db!r}. Give decibels, such as 35.")
    if wish.goal == TIME and not device.has_real_timings:
        raise InspectorError(remark("no_time_to_tune", device=device.name))


def _references(workshop: Workshop, samples: Sequence[Call]) -> list[Reference]:
    return [Reference(workshop, [each]) for each in samples]


def _concluded(search: TuningSearch, unseen: Sequence[Reference], options: Mapping[str, Any]) -> TuningResult:
    confirmed = None
    with _keeping_the_best(search, "tuning_unconfirmed"):
        confirmed = _confirmed(search, unseen)
    best, seconds = confirmed or (search.rows[search.best.row], None)
    unseen = unseen if confirmed else ()
    findings, candidate = [*search.findings, *_remarks(search, best, unseen)], search.best.candidate
    added = [each for each in candidate.changes if each not in search.workshop.own]

    def save(out: Path) -> None:
        script = script_files(search.workshop, candidate.changes, options)
        _folder(out).write({PROGRAM: candidate.program, **candidate.data, **script}, _FORMAT)

    return TuningResult(
        search.wish.goal,
        search.bound,
        tuple(search.rows),
        best,
        search.best.row,
        tuple(each.name for each in added),
        tuple(_gains(search, best, seconds)),
        seconds,
        time.monotonic() - search.started,
        ranked([*findings, *search.workshop.prepared.repairs]),
        partial(_captured, candidate, search.references[0].runs, search.device if search.can_run else None),
        save,
    )


def _confirmed(search: TuningSearch, unseen: Sequence[Reference]) -> tuple[CandidateRow, float | None]:
    """The best program's final figures, and the time of the original.

    A winner was picked for doing well, so its own figures flatter it. It is run on the samples that were held
    back and timed against the original, and gives way to the winner before it if it fails either.
    """
    original = search.winners[0]
    while search.can_run:
        winner, row, flaw = search.best, search.rows[search.best.row], None
        if unseen:
            try:
                results = winner.candidate.results(unseen)
                # The bound is on every sample, so an easy one that was held back must not raise the figure.
                seen = math.inf if row.sqnr_db is None else row.sqnr_db
                row = replace(row, sqnr_db=min(seen, search.sqnr_db(unseen, results)))
                flaw = search.inaccuracy(unseen, results)
            except RunError as error:
                flaw = remark("quoted", text=Quoted(error.message))
        if winner is original:
            search.findings += [warning("original_is_off", reason=flaw)] * bool(
                flaw and not search.is_original_off
            )
            return row, None
        if flaw:
            rejected = INACCURATE, remark("on_unseen_samples", reason=flaw)
        else:
            timed = search.timed(winner.candidate, original.candidate, decides=search.wish.goal == TIME)
            is_slower = search.wish.goal == TIME and (timed.ratio or 0) >= 1 and not search.is_original_off
            if not is_slower:
                search.findings += _imprecision(timed)
                return replace(row, speedup=timed.ratio and 1 / timed.ratio), timed.old_seconds
            rejected = WORSE, remark("gain_did_not_repeat")
        search.rows[winner.row] = replace(search.rows[winner.row], status=rejected[0], finding=rejected[1:])
        search.winners.pop()
    return search.rows[0], None


def _imprecision(timed: timing.PairedTiming) -> list[Finding]:
    if timed.interval is None:
        return [remark("speedup_from_few_pairs", pairs=timed.pairs)] if timed.pairs else []
    low, high = timed.interval
    return [remark("speedup_range", low=1 / high, high=1 / low)] if high / low > _WIDE_INTERVAL else []


def _remarks(search: TuningSearch, best: CandidateRow, unseen: Sequence[Reference]) -> list[Finding]:
    statuses, found = [row.status for row in search.rows], []
    if NOT_TRIED in statuses:
        found.append(warning("tuning_out_of_time", count=statuses.count(NOT_TRIED)))
    if UNDECIDED in statuses:
        found.append(remark("tuning_undecided", count=statuses.count(UNDECIDED)))
    if search.wish.goal == MEMORY and best.partitions:
        found.append(remark("planned_bytes_only"))
    if search.can_run and len(search.winners) > 1:
        found.append(
            remark("checked_on_unseen", count=len(unseen)) if unseen else remark("no_unseen_samples")
        )
    conditions = (
        each for each in search.best.candidate.changes if each.condition and each not in search.touched
    )
    return [
        *found,
        *(warning("setting_needs", name=each.name, condition=each.condition) for each in conditions),
    ]


def _gains(search: TuningSearch, best: CandidateRow, seconds: float | None) -> list[LineGain]:
    """Each winner's gain over the one before it, scaled so that they add up to the final measurement."""
    speedups = [search.rows[each.row].speedup for each in search.winners]
    gains: list[LineGain] = []
    for winner, before, after in zip(search.winners[1:], speedups, speedups[1:], strict=False):
        saved = None
        if search.wish.goal == TIME and seconds and before and after and best.speedup and speedups[-1]:
            share = (1 / before - 1 / after) / (1 - 1 / speedups[-1] or 1)
            saved = share * seconds * (1 - 1 / best.speedup)
        touched = [(change, line) for change in winner.added for line in search.touched.get(change, ())]
        gains += line_gains(touched, search.times, saved)
    return sorted(gains, key=lambda each: -(each.seconds_saved or 0))


def _captured(candidate: Contender, runs: Sequence[CapturedRun], device: Device | None) -> list[Source]:
    with quietly():
        lowered = candidate.lowered
    if device is None:
        return write_for_device(scratch_folder(), lowered, runs)
    return run_and_write(scratch_folder(), lowered, runs, device)
