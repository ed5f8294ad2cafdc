"""From files to a diagnosis."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import torch

from inspector.diff.blame import Blame
from inspector.diff.causes.constants import Constants
from inspector.diff.causes.start_guesses import MISREAD_LAYOUTS
from inspector.diff.conclusion import Conclusion, rank_culprits
from inspector.diff.damage import BufferCheck
from inspector.diff.exposure import effect_of_exposing
from inspector.diff.impact import impacts
from inspector.diff.options import Options, idle_patterns
from inspector.diff.prerequisites import Evidence
from inspector.diff.result import CULPRIT, CaseRow, Diagnosis, Row, Tensors
from inspector.diff.run_checker import CheckedRun, RunChecker, buffer_start
from inspector.diff.runs import cases, state
from inspector.diff.runs.positions import Positions
from inspector.diff.runs.probe import Prober
from inspector.diff.runs.quick_look import Sampling
from inspector.diff.runs.run_inputs import RunInputs
from inspector.diff.runs.start_store import StartStore
from inspector.diff.walk import Start
from inspector.errors import InspectorError
from inspector.findings import INCONCLUSIVE, Cause, FilePath, Finding, Severity, doubt, remark, verdict_of
from inspector.formats.files import Files
from inspector.formats.program_data import ProgramData
from inspector.inputs.calls import Call
from inspector.inputs.files import unused_input_files
from inspector.mapping.method import Method
from inspector.mapping.pairing.checks import Logged
from inspector.mapping.pairing.run import PairedRun, Placements, pair_run
from inspector.mapping.pairing.runs import methods_of_runs
from inspector.numerics.outputs import Agreement, distance
from inspector.profile.memory import unsafe_plan
from inspector.replay.evaluate import Evaluator

# Expected outputs this far from the reference were not computed by the recorded graph.
_OTHER_MODEL = 1e-3
# Each culprit's impact takes a replay of the model, so only those with the largest own error get one.
_MAX_IMPACTS = 32
# Bytes of weights to keep between replays.
_ONE_RUN_CACHE, _MANY_RUNS_CACHE = 2**26, 10**9


class EarlierStages(Protocol):
    """Checks the stages before the last graph. It sees every run, in order."""

    def skip(self, run: CheckedRun) -> None: ...

    def check(self, run: CheckedRun) -> tuple[list[Finding], list[str], Sequence[Any]]:
        """The findings, the stages that were covered, and the outputs of the first of those."""

    def warnings(self) -> list[Finding]:
        """About all runs."""


class Watcher(Protocol):
    def values_in(self, paired: PairedRun) -> Collection[str]:
        """The values whose tensors it wants to find in `CheckedRun.watched`."""

    def see(self, run: CheckedRun) -> None: ...


def diagnose(
    files: Files,
    evidence: Evidence,
    methods: Mapping[str, Method],
    calls: Sequence[Call],
    options: Options,
    earlier: EarlierStages | None = None,
    watcher: Watcher | None = None,
) -> Diagnosis:
    """`calls` are the inputs that the user gave, if any."""
    return _Diagnoser(files, evidence, methods, calls, options, earlier, watcher).run()


@dataclass(frozen=True)
class _Kept:
    prober: Prober
    origin: Finding
    start: Callable[[], Start]


class _Diagnoser:
    def __init__(
        self,
        files: Files,
        evidence: Evidence,
        methods: Mapping[str, Method],
        calls: Sequence[Call],
        options: Options,
        earlier: EarlierStages | None,
        watcher: Watcher | None,
    ) -> None:
        self._files, self._evidence, self._options = files, evidence, options
        self._all_methods, self._earlier = methods, earlier
        self._constants = Constants(
            ProgramData(files.program_source, files.data) if files.program_source else None
        )
        self._methods = dict(enumerate(methods_of_runs(files, evidence.dump, methods, options.method)))
        self._selected = self._select()
        self._inputs = RunInputs(files, evidence, self._methods, self._selected, calls)
        self._buffer_check, self._positions = BufferCheck(files, evidence), Positions()
        self._watcher, self._placements = watcher, Placements()
        self._evaluator = Evaluator(
            options.operators, _MANY_RUNS_CACHE if len(self._methods) > 1 else _ONE_RUN_CACHE
        )
        self._is_stateful = any(state.mutable_holders(method) for method in set(self._methods.values()))
        self._sampling = None if options.all_runs else Sampling()
        self._buffers = state.Buffers()
        self._conclusion = Conclusion(list(evidence.doubts), options.precision is not None)
        self._cases: list[CaseRow] = []
        self._runs: dict[int, _Kept] = {}
        self._starts = StartStore()
        self._sensitivities: dict[Hashable, float | None] = {}
        self._results: list[Logged] = []

    def run(self) -> Diagnosis:
        for number in self._methods if self._evidence.dump in self._files.traced_dumps else ():
            # A run that was not asked for still leaves its buffers to the next.
            if number in self._selected or (self._is_stateful and number < self._selected[-1]):
                self._add_run(number)
        conclusion = self._conclusion
        conclusion.findings += state.trap_warnings(self._all_methods.values())
        conclusion.skipped += self._sampling.findings() if self._sampling else ()
        conclusion.findings += self._files.notes
        self._add_findings_of_capture()
        graphs = {name: each.program for name, each in self._all_methods.items()}
        conclusion.findings += unused_input_files(self._files, graphs)
        conclusion.findings += idle_patterns(self._options, self._all_methods, conclusion.rows)
        has_passes = any("transformed" in m.record.stage_names(m.name) for m in self._methods.values())
        if has_passes and self._earlier is None:
            conclusion.findings.append(remark("passes_unchecked"))
        conclusion.findings += self._earlier.warnings() if self._earlier else []
        if not any(each.cause is Cause.MEMORY for each in conclusion.findings):
            plans = (unsafe_plan(each.plan, each) for each in set(self._methods.values()) if each.plan)
            conclusion.findings += filter(None, plans)
        self._measure_impacts()
        summary, findings, culprits = conclusion.conclude()
        sensitivity = conclusion.sensitivity
        moves = [conclusion.rows[each].impact for each in culprits]
        return Diagnosis(
            summary=summary,
            findings=findings,
            overview=tuple(
                conclusion.overview.lines(
                    findings, sensitivity, moves, is_whole_chain=self._earlier is not None
                )
            ),
            rows=tuple(self._conclusion.rows),
            culprits=tuple(culprits),
            cases=tuple(cases.with_cases_not_run(self._cases, self._files, self._methods[0].name)),
            inputs={number: run.origin for number, run in self._runs.items()},
            runs={number: run.prober.paired for number, run in self._runs.items()},
            tensors=self._tensors,
            outputs_only=frozenset(self._sampling.outputs_only if self._sampling else ()),
            sensitivity=sensitivity,
        )

    def _add_findings_of_capture(self) -> None:
        conclusion = self._conclusion
        was_misread = any(each.code in MISREAD_LAYOUTS for each in conclusion.findings)
        for each in self._files.captured.repairs if self._files.captured else ():
            if each.severity is Severity.DOUBT:
                # The gate decides whether this doubt counts: it does only where no fault was found.
                conclusion.other_program.append(each)
            # Capture warned that the layout could be misread. That it was needs no second telling.
            elif not (was_misread and each.code == "other_layout"):
                conclusion.findings.append(each)

    def _measure_impacts(self) -> None:
        rows = self._conclusion.rows
        culprits = [each for each in rank_culprits(rows) if rows[each].value][:_MAX_IMPACTS]
        for run, kept in self._runs.items():
            if mine := [each for each in culprits if rows[each].run == run]:
                found = {row: (rows[row].value or "", tensors) for row, tensors in self._tensors(mine)}
                for row, impact in impacts(kept.prober, kept.start(), found).items():
                    rows[row] = replace(rows[row], impact=impact)

    def _select(self) -> list[int]:
        options, dump = self._options, self._evidence.dump
        if options.run is not None and options.run not in self._methods:
            raise InspectorError(
                f"{dump.name} has no run {options.run}. Its runs count from 0 to {len(self._methods) - 1}."
            )
        names = [options.method] if isinstance(options.method, str) else options.method
        selected = [
            n for n, m in self._methods.items() if options.run in (None, n) and (not names or m.name in names)
        ]
        if not selected:
            ran = ", ".join(f"run {number}: {method.name}" for number, method in self._methods.items())
            raise InspectorError(
                f"{dump.name} has no such run of the method {', '.join(names or ())} ({ran}). Choose "
                "one of those."
            )
        return selected

    def _checked(self, number: int) -> CheckedRun:
        paired = pair_run(self._methods[number], self._evidence.dump.runs[number], self._placements)
        self._refuse_other_model(paired)
        watched = self._watcher.values_in(paired) if self._watcher else ()
        prober = Prober(
            paired,
            self._evidence.buffer,
            self._evaluator,
            self._options,
            self._constants,
            watched,
            self._sensitivities,
        )
        inputs = self._inputs.of(
            number, prober, buffer_start(prober, self._buffers).own, self._positions.next
        )
        checker, sampling = (
            RunChecker(number, prober, inputs, self._buffers, partial(self._inputs.stored, number)),
            self._sampling,
        )
        if sampling and number not in self._selected:
            return checker.skim(math.inf)
        if (
            sampling
            and not sampling.needs_full_check(checker.run)
            and not sampling.stands_out(checker.skim(sampling.limit))
        ):
            return checker.run
        return checker.check()

    def _add_run(self, number: int) -> None:
        run = self._checked(number)
        method, paired = run.paired.method, run.paired
        self._buffer_check.withdraw_if_damaged(run)
        run.module_outputs = self._inputs.module_outputs(run)
        run.findings += self._positions.follow(run)
        if run.is_skimmed and any(row.status == CULPRIT for row in self._conclusion.rows):
            run.tainted |= {each.name for each in paired.program.user_inputs}
        blame = Blame(run)
        for holder in state.mutable_holders(method) if paired.failed_at is None else ():
            value = paired.program.mutations[holder]
            carried = state.Carried(
                run.device_results[value], run.reference_results[value], method, blame.reaches(value)
            )
            self._buffers.store(method, holder, carried)
        if number in self._selected:
            case = cases.case_of(self._files, run)
            rows = blame.rows(case.index if case else None)
            if case is not None:
                self._add_case(
                    *cases.check_case(case, run, rows, len(self._conclusion.rows), self._options), rows
                )
            self._conclusion.add_run(run, blame.tensors, rows)
            self._results += [tensor.result for tensor in blame.tensors]
            self._runs[number] = _Kept(run.prober, run.origin, self._starts.keep(run.start))
            self._add_stages(run)
            if self._sampling:
                self._sampling.add(run)
            if self._watcher:
                self._watcher.see(run)
            if plain := self._inputs.plain_outputs(number):
                self._conclusion.findings += effect_of_exposing(run, plain)
        elif self._earlier:
            self._earlier.skip(run)

    def _add_stages(self, run: CheckedRun) -> None:
        method = run.paired.method
        stages = list(method.record.stage_names(method.name))[-1:]
        last = run.reference_outputs
        original: Sequence[Any] = last
        if self._earlier and run.is_skimmed:
            self._earlier.skip(run)
            stages, original = self._conclusion.overview.stages, run.module_outputs or original
        elif self._earlier:
            findings, stages, original = self._earlier.check(run)
            self._conclusion.findings += findings
        # Outputs of other inputs, of a run that stopped, or of a replay that restarted have no distance.
        is_sure = verdict_of(run.findings) != INCONCLUSIVE and run.paired.failed_at is None and run.tensors
        errors = (
            distance(run.device_outputs, each) if is_sure and not (run.restarted and each is last) else None
            for each in (original, last)
        )
        self._conclusion.overview.add(stages, *errors)

    def _add_case(self, case: CaseRow, reference: Agreement | None, rows: list[Row]) -> None:
        self._cases.append(case)
        if case.status != "fail" or any(row.status == CULPRIT for row in rows) or case.mismatched is None:
            return
        if reference and reference.mismatched and reference.rel_l2 > _OTHER_MODEL:
            found = doubt("case_of_other_model", case=case.case, method=case.method)
        else:
            limits = {"rtol": self._options.rtol, "atol": self._options.atol}
            found = remark("case_fails_blamelessly", case=case.case, method=case.method, **limits)
        self._conclusion.findings.append(found)

    def _refuse_other_model(self, paired: PairedRun) -> None:
        unpaired = [result for result in paired.results if result.value is None and result.identifier is None]
        if len(unpaired) * 2 > len(paired.results) and paired.failed_at is None:
            raise InspectorError(
                remark(
                    "dump_of_other_model",
                    dump=FilePath(self._evidence.dump.name),
                    record=FilePath(self._evidence.record.name),
                    count=len(unpaired),
                    total=len(paired.results),
                    instruction=unpaired[0].instruction,
                    reason=unpaired[0].doubt,
                )
            )

    def _tensors(self, numbers: Collection[int]) -> Iterator[tuple[int, Tensors]]:
        for run_number, run in self._runs.items():
            wanted = {
                self._results[number]: number
                for number in numbers
                if self._conclusion.rows[number].run == run_number
            }
            if not wanted:
                continue
            walk = run.prober.walk(run.start())
            for replayed in walk.steps(walk.paired.checks):
                for result in [result for result in replayed.check.results if result in wanted]:
                    found = (
                        replayed.devices[result],
                        *(side.get(result.value or "") for side in (replayed.reference, replayed.own.values)),
                    )
                    yield wanted.pop(result), Tensors(*map(_copy_or_none, found))
                if not wanted:
                    break


def _copy_or_none(value: Any) -> torch.Tensor | None:
    return value.clone() if isinstance(value, torch.Tensor) else None
