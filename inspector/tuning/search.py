"""Tries changes one at a time against the best program so far, and keeps those that win."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from inspector.backends import backend_of
from inspector.backends.record import Backend
from inspector.comparison import timing
from inspector.device.errors import DeviceError
from inspector.device.interface import Device
from inspector.errors import summary
from inspector.findings import Finding, Quoted, remark, warning
from inspector.tuning import options
from inspector.tuning.build import Workshop
from inspector.tuning.change import Changes, ChangeStep, TuningChange, combined
from inspector.tuning.channels import RESCALING
from inspector.tuning.contender import Contender
from inspector.tuning.lines import NodeTimes, TouchedLine, portable_times, touched_lines
from inspector.tuning.reference import Reference, Results
from inspector.tuning.result import (
    FAILED,
    INACCURATE,
    KEPT,
    NO_GAIN,
    NOT_RUN,
    NOT_TRIED,
    ORIGINAL,
    SIZE,
    SUGGESTED,
    TIME,
    UNDECIDED,
    WORSE,
    CandidateRow,
)
from inspector.tuning.rewrites import REWRITES

_log = logging.getLogger(__name__)
# A smaller gain is not worth a change to the program.
LEAST_TIME_GAIN, _LEAST_BYTES_GAIN = 0.03, 0.01
# The share of the budget that one timing may take: where it decides, and where it only fills the table.
_DECIDING_SHARE, _REPORTING_SHARE = 1 / 30, 1 / 200
_LONGEST_TIMING_SECONDS, _ENOUGH_PAIRS = 90.0, 24
# A quantized model's SQNR moves by this much when rounding flips a few values.
_SQNR_NOISE_DB = 0.5
_PLAN_MARGINS_DB = (1.0, 3.0, 6.0, 12.0)
_TIME_STATUS = {timing.BETTER: KEPT, timing.SAME: NO_GAIN, timing.WORSE: WORSE, timing.UNKNOWN: UNDECIDED}


@dataclass(frozen=True)
class Wish:
    goal: str
    sqnr_db: float | None
    seconds: float
    threads: int | None


@dataclass(frozen=True)
class Winner:
    """A program that was the best when it was tried. `row` is its number in the table."""

    candidate: Contender
    row: int
    added: Changes = ()


@dataclass
class TuningSearch:
    """All that it learns is in its fields at once, so that Ctrl-C loses only the candidate at hand."""

    workshop: Workshop
    device: Device
    wish: Wish
    # The first holds the user's inputs, on which programs are timed.
    references: Sequence[Reference]
    started: float
    advance: Callable[[str], None]
    rows: list[CandidateRow] = field(default_factory=list)
    winners: list[Winner] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    touched: dict[TuningChange, list[TouchedLine]] = field(default_factory=dict)
    times: NodeTimes = field(default_factory=dict)
    # The least SQNR to accept. Without one, the outputs must be within rounding.
    bound: float | None = None
    can_run: bool = True
    # True where the user's own program is already further from the model than rounding explains.
    is_original_off: bool = False
    _tried: dict[Changes, CandidateRow] = field(default_factory=dict)
    _seconds_per_trial: float = 0.0

    @property
    def best(self) -> Winner:
        return self.winners[-1]

    def begin(self) -> None:
        """Lowers and runs the user's own program. Its failure is the user's to see, so it is raised."""
        original = Contender(self.workshop, self.workshop.own, self.device)
        row = original.row("your program", ORIGINAL)
        is_local = self.device.name == "host"
        self.can_run = not is_local or all(backend_of(each).runs_on_desktop for each in original.backends)
        self.bound = self.wish.sqnr_db
        if self.can_run:
            results = original.results(self.references)
            row = replace(row, sqnr_db=self.sqnr_db(self.references, results))
            row = replace(row, speedup=1.0 if self.device.has_real_timings else None)
            self._settle_bound(row, results)
        else:
            self.findings.append(warning("tuned_without_running", backends=tuple(sorted(original.backends))))
            row = replace(row, estimated_cycles=original.estimated_cycles())
        self.rows.append(row)
        self.winners.append(Winner(original, 0))
        self._seconds_per_trial = time.monotonic() - self.started

    def _settle_bound(self, row: CandidateRow, results: Sequence[Results]) -> None:
        assert row.sqnr_db is not None
        if self.bound is None and self.workshop.own:
            self.bound = row.sqnr_db - _SQNR_NOISE_DB
            self.findings.append(remark("tuned_with_own_quantizer", sqnr_db=row.sqnr_db, bound=self.bound))
        elif (flaw := self.inaccuracy(self.references, results)) is not None:
            self.is_original_off = True
            self.findings.append(warning("original_is_off", reason=flaw))

    def explore(self) -> None:
        for backend in options.missing_backend(self.workshop.lowering):
            self._attempt(backend)
        rewrites = self._ranked_rewrites()
        if self.wish.goal != SIZE:
            self._try_rewrites(rewrites)
        if self.wish.sqnr_db is not None and self.can_run:
            self._try_recipes(self.wish.sqnr_db)
        if self.wish.goal == SIZE and rewrites:
            self._attempt(*rewrites)
        for setting in options.settings(self.workshop, self._backend, self.wish.goal):
            self._attempt(setting)
        self._suggest_bounds()

    @property
    def _backend(self) -> Backend:
        return backend_of(min(self.best.candidate.backends, default=""))

    def _ranked_rewrites(self) -> list[TuningChange]:
        """Those whose condition holds somewhere, the one whose lines cost the most first."""
        if self.can_run and self.device.has_real_timings:
            candidate = self.best.candidate
            dump = candidate.session.time(self.references[0].runs, threads=self.wish.threads)
            self.times = portable_times(candidate.analysis(dump))
        for rewrite in REWRITES:
            try:
                lines = touched_lines(rewrite, self.workshop.modules())
            except Exception as error:
                self._note(_failure(rewrite.name, error))
                continue
            if lines:
                self.touched[rewrite] = sorted(lines, key=lambda each: -each.cost(self.times))
        return sorted(
            self.touched, key=lambda each: -sum(line.cost(self.times) for line in self.touched[each])
        )

    def _try_rewrites(self, rewrites: Sequence[TuningChange]) -> None:
        """Small gains add up, and partitions merge only once all that splits them is gone.

        So the rewrites that did not win alone get a last try together, as do those that time ran out for.
        """
        rest: list[TuningChange] = []
        # The recipes get the other half.
        share = 1.0 if self.wish.sqnr_db is None else 0.5
        for rewrite in rewrites:
            # Time for this one, for the rest together, and for a trial that takes longer than the last.
            is_hurried = not self._has_time(trials=3, share=share)
            if is_hurried or self._attempt(rewrite).status in (NO_GAIN, UNDECIDED, NOT_RUN):
                rest.append(rewrite)
        if rest:
            self._attempt(*rest)

    def _try_recipes(self, sqnr_db: float) -> None:
        """A recipe that would have won, but was too noisy, then gets rescaled channels, and then a plan."""
        for recipe in options.recipes(self.workshop, self._backend, self.wish.goal):
            if self._nearest_miss() and not self._has_time(trials=5):
                self._note(CandidateRow(recipe.name, NOT_TRIED))
            else:
                self._attempt(recipe)
        if changes := self._nearest_miss():
            self._attempt(RESCALING, *(each for each in changes if each not in self.best.candidate.changes))
        if not (changes := self._nearest_miss()) or len(self.workshop.float_programs) > 1:
            return
        [recipe] = (each for each in changes if each.step is ChangeStep.QUANTIZER)
        calls, name = [each.calls[0] for each in self.references], f"{recipe.name}, mixed precision"
        if not self._has_time():
            self._note(CandidateRow(name, NOT_TRIED))
            return
        others = [each for each in changes if each not in (recipe, *self.best.candidate.changes)]
        try:
            reached = self._tried[changes].sqnr_db or 0.0
            self._try_plans(options.mixed_precision(self.workshop, changes, calls, reached, sqnr_db), others)
        except DeviceError:
            raise
        except Exception as error:
            self._note(_failure(name, error))

    def _try_plans(
        self, planned: Callable[[float], TuningChange | None], others: Sequence[TuningChange]
    ) -> None:
        """A plan aims at the mean of the samples, and the bound is on the worst. So a miss aims higher."""
        tried = None
        for margin_db in _PLAN_MARGINS_DB:
            if tried and not self._has_time():
                return
            mixed = planned(margin_db)
            if mixed and mixed.arguments != tried:
                tried = mixed.arguments
                if self._attempt(*others, mixed, is_last=True).status != INACCURATE:
                    return

    def _nearest_miss(self) -> Changes | None:
        """The one that is nearest to the bound has to give up the least of its gain."""
        best = self._score(self.rows[self.best.row])
        misses = {
            changes: row.sqnr_db or 0.0
            for changes, row in self._tried.items()
            if row.status == INACCURATE
            and self._score(row) < best
            and any(each.step is ChangeStep.QUANTIZER and each not in self.workshop.own for each in changes)
        }
        return max(misses, key=misses.__getitem__, default=None)

    def _suggest_bounds(self) -> None:
        """Only the user knows which sizes the app will pass, so this is never kept."""
        name, changes = "tighter bounds for dynamic sizes", self.best.candidate.changes
        if not any(each.range_constraints for each in self.workshop.float_programs.values()):
            return
        if not self._has_time():
            self._note(CandidateRow(name, NOT_TRIED))
            return
        try:
            calls = [call for each in self.references for call in each.calls]
            if not (programs := options.with_tighter_bounds(self.workshop.programs(changes), calls)):
                return
            row = Contender(self.workshop, changes, self.device, programs).row(name, SUGGESTED)
        except Exception as error:
            self._note(_failure(name, error))
            return
        saved = (self.rows[self.best.row].planned_bytes or 0) - (row.planned_bytes or 0)
        found = remark("tighter_bounds_would_save", saved=saved)
        self._note(replace(row, finding=(found,)) if saved > 0 else replace(row, status=NO_GAIN))
        self.findings += [found] if saved > 0 else []

    def _has_time(self, trials: int = 1, share: float = 1.0) -> bool:
        """The first candidate is started while any time is left. Later ones must be likely to end in time."""
        needed = trials * self._seconds_per_trial if self._tried or trials > 1 else 0.0
        return time.monotonic() - self.started + needed < share * self.wish.seconds

    def _attempt(self, *added: TuningChange, is_last: bool = False) -> CandidateRow:
        """`is_last` says that the time was checked before the work that led to this change."""
        changes = combined(self.best.candidate.changes, added)
        if changes in self._tried:
            return self._tried[changes]
        name, began, candidate = " + ".join(each.name for each in added), time.monotonic(), None
        source = next((self.touched[each][0].source for each in added if each in self.touched), None)
        if not is_last and not self._has_time():
            return self._note(CandidateRow(name, NOT_TRIED, source))
        try:
            candidate = Contender(self.workshop, changes, self.device)
            row = self._measured(candidate, name)
            if row.status == KEPT:
                # Writing the record frees the memory that the lowering holds.
                _ = candidate.lowered
        except DeviceError:
            raise
        except Exception as error:
            row = _failure(name, error)
        self._tried[changes] = row = self._note(replace(row, source=source))
        if candidate and row.status == KEPT:
            self.winners.append(Winner(candidate, len(self.rows) - 1, added))
        if row.status != FAILED:
            self._seconds_per_trial = time.monotonic() - began
        return row

    def _note(self, row: CandidateRow) -> CandidateRow:
        self.rows.append(row)
        self.advance(f"{row.name}: {row.status}")
        return row

    def _measured(self, candidate: Contender, name: str) -> CandidateRow:
        row, best = candidate.row(name, NOT_RUN), self.rows[self.best.row]
        if not self.can_run:
            return replace(row, estimated_cycles=candidate.estimated_cycles())
        results = candidate.results(self.references)
        flaw = self.inaccuracy(self.references, results)
        decides = self.wish.goal == TIME and flaw is None
        timed = self.timed(candidate, self.best.candidate, decides=decides)
        speedup = best.speedup / timed.ratio if best.speedup and timed.ratio else None
        row = replace(row, speedup=speedup, sqnr_db=self.sqnr_db(self.references, results))
        if flaw:
            return replace(row, status=INACCURATE, finding=(flaw,))
        if self.bound is not None and (best.sqnr_db or 0.0) < self.bound:
            # Meeting the bound comes before the goal.
            return replace(row, status=KEPT)
        if decides:
            return replace(row, status=_TIME_STATUS[timed.status])
        change = self._score(row) / max(self._score(best), 1) - 1
        is_notable = abs(change) > _LEAST_BYTES_GAIN and self._score(row) != self._score(best)
        return replace(row, status=NO_GAIN if not is_notable else KEPT if change < 0 else WORSE)

    def _score(self, row: CandidateRow) -> float:
        """Lower is better."""
        if self.wish.goal == TIME:
            return 1 / row.speedup if row.speedup else math.inf
        return (row.bytes if self.wish.goal == SIZE else row.planned_bytes) or 0

    def timed(self, new: Contender, old: Contender, *, decides: bool) -> timing.PairedTiming:
        """A timing that decides goes on past its share of the budget while it looks like a gain."""
        runs, threads = self.references[0].runs, self.wish.threads
        compare = partial(
            timing.compare_times, new.session, old.session, runs, LEAST_TIME_GAIN, threads=threads
        )
        share = _DECIDING_SHARE if decides else _REPORTING_SHARE
        timed = compare(min(share * self.wish.seconds, _LONGEST_TIMING_SECONDS))
        is_promising = timed.status == timing.UNKNOWN and (timed.ratio or 1) < 1 - LEAST_TIME_GAIN
        if (
            decides
            and timed.pairs < _ENOUGH_PAIRS
            and (is_promising or (timed.pairs and timed.interval is None))
        ):
            seconds = _ENOUGH_PAIRS * timed.seconds_spent / timed.pairs
            return compare(min(seconds, _LONGEST_TIMING_SECONDS))
        return timed

    @staticmethod
    def sqnr_db(references: Sequence[Reference], results: Sequence[Results]) -> float:
        return min(each.sqnr_db(own) for each, own in zip(references, results, strict=True))

    def inaccuracy(self, references: Sequence[Reference], results: Sequence[Results]) -> Finding | None:
        """Why the results are not close enough to the model's. One that is as off as the original passes."""
        if self.bound is not None:
            reached = self.sqnr_db(references, results)
            return None if reached >= self.bound else remark("below_bound", sqnr_db=reached, bound=self.bound)
        for reference, own in zip(references, results, strict=True):
            flaw = reference.beyond_rounding(own)
            if flaw and self.is_original_off:
                original = self.winners[0].candidate.session.run(reference.runs)
                flaw = reference.beyond_rounding(own, original)
            if flaw:
                return flaw
        return None


def _failure(name: str, error: Exception) -> CandidateRow:
    _log.debug("The candidate %r failed.", name, exc_info=error)
    text = Quoted(summary(error).partition("\n")[0])
    return CandidateRow(name, FAILED, finding=(remark("quoted", text=text),))
