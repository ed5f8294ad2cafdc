"""From files to a diagnosis."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import torch

from inspector.diff import cases, state
from inspector.diff.blame import Blame
from inspector.diff.conclusion import Conclusion
from inspector.diff.constants import Constants
from inspector.diff.damage import copies_disagree, damage_to_buffer
from inspector.diff.input_sources import (
    Candidate,
    Trust,
    assign_given,
    cases_of,
    same_inputs,
    stored_candidates,
)
from inspector.diff.options import Options, idle_patterns
from inspector.diff.outputs import distance
from inspector.diff.prerequisites import Evidence, foreign_buffer
from inspector.diff.probe import Prober, choose_inputs
from inspector.diff.result import CULPRIT, CaseRow, Diagnosis, Row, Tensors
from inspector.diff.run_checker import CheckedRun, RunChecker, buffer_start
from inspector.diff.start_store import StartStore
from inspector.diff.walk import Start
from inspector.errors import InspectorError
from inspector.findings import INCONCLUSIVE, Cause, FilePath, Finding, doubt, remark, verdict_of
from inspector.formats.debug_buffer import repeats_outputs, stored_in
from inspector.formats.etdump import LoggedTensor
from inspector.formats.files import Files
from inspector.formats.program_data import ProgramData
from inspector.mapping.method import Method
from inspector.mapping.pairing.checks import Logged
from inspector.mapping.pairing.run import PairedRun, pair_run
from inspector.mapping.pairing.runs import methods_of_runs
from inspector.profile.memory import unsafe_plan
from inspector.replay.calls import Call
from inspector.replay.evaluate import Evaluator
from inspector.replay.input_files import calls_in_files, unused_input_files
from inspector.replay.inputs import InputMismatchError, bind_inputs
from inspector.replay.tensors import as_value

# An error this large means that two tensors have nothing to do with each other.
_UNRELATED = 0.3
# Expected outputs this far from the reference were not computed by the recorded graph.
_OTHER_MODEL = 1e-3
# Bytes of dequantized weights to keep.
_ONE_RUN_CACHE, _MANY_RUNS_CACHE = 2**26, 3 * 2**28


class EarlierStages(Protocol):
    """Checks the stages before the last graph. It sees every run, in order."""

    def skip(self, run: CheckedRun) -> None: ...

    def check(self, run: CheckedRun) -> tuple[list[Finding], list[str], Sequence[Any]]:
        """The findings, the stages that were covered, and the outputs of the first of those."""

    def warnings(self) -> list[Finding]:
        """About all runs."""


def diagnose(
    files: Files,
    evidence: Evidence,
    methods: Mapping[str, Method],
    calls: Sequence[Call],
    options: Options,
    earlier: EarlierStages | None = None,
) -> Diagnosis:
    """`calls` are the inputs that the user gave, if any."""
    return _Diagnoser(files, evidence, methods, calls, options, earlier).run()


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
    ) -> None:
        self._files, self._evidence, self._options = files, evidence, options
        self._all_methods, self._earlier = methods, earlier
        self._constants = Constants(
            ProgramData(files.program_source, files.data) if files.program_source else None
        )
        self._methods = dict(enumerate(methods_of_runs(files, evidence.dump, methods, options.method)))
        self._selected = self._select()
        self._samples = [call for call in calls if call.is_sample]
        self._given = assign_given(
            [call for call in calls if not call.is_sample], self._methods, self._selected
        )
        self._captured = files.captured if files.was_captured(evidence.dump) else None
        self._evaluator = Evaluator(
            options.operators, _MANY_RUNS_CACHE if len(self._methods) > 1 else _ONE_RUN_CACHE
        )
        self._left_capture = False
        self._buffers = state.Buffers()
        self._conclusion = Conclusion(list(evidence.doubts))
        self._cases: list[CaseRow] = []
        self._runs: dict[int, _Kept] = {}
        self._starts = StartStore()
        self._results: list[Logged] = []

    def run(self) -> Diagnosis:
        stateful = any(state.mutable_holders(method) for method in set(self._methods.values()))
        for number in self._methods if self._evidence.dump in self._files.traced_dumps else ():
            # A run that was not asked for still leaves its buffers to the next.
            if number in self._selected or (stateful and number < self._selected[-1]):
                self._add_run(number)
        conclusion = self._conclusion
        conclusion.findings += state.trap_warnings(self._all_methods.values())
        conclusion.findings += self._files.notes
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
        summary, findings, culprits = conclusion.conclude()
        return Diagnosis(
            summary=summary,
            findings=findings,
            overview=tuple(conclusion.overview.lines(findings, is_whole_chain=self._earlier is not None)),
            rows=tuple(self._conclusion.rows),
            culprits=tuple(culprits),
            cases=tuple(cases.with_cases_not_run(self._cases, self._files, self._methods[0].name)),
            inputs={number: run.origin for number, run in self._runs.items()},
            runs={number: run.prober.paired for number, run in self._runs.items()},
            tensors=self._tensors,
        )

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

    def _add_run(self, number: int) -> None:
        method = self._methods[number]
        paired = pair_run(method, self._evidence.dump.runs[number])
        self._refuse_other_model(paired)
        prober = Prober(paired, self._evidence.buffer, self._evaluator, self._options, self._constants)
        run = RunChecker(number, prober, self._inputs_of(number, prober), self._buffers).check()
        self._check_buffer(run)
        self._left_capture |= not self._is_as_captured(run)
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
            self._runs[number] = _Kept(prober, run.origin, self._starts.keep(run.start))
            self._add_stages(run)
        elif self._earlier:
            self._earlier.skip(run)

    def _add_stages(self, run: CheckedRun) -> None:
        method = run.paired.method
        stages = list(method.record.stage_names(method.name))[-1:]
        original: Sequence[Any] = run.reference_outputs
        if self._earlier:
            run.module_outputs = self._module_outputs(run)
            findings, stages, original = self._earlier.check(run)
            self._conclusion.findings += findings
        # Outputs of other inputs, or of a run that stopped, have no distance.
        is_sure = verdict_of(run.findings) != INCONCLUSIVE and run.paired.failed_at is None and run.tensors
        errors = (
            distance(run.device_outputs, each) if is_sure else None
            for each in (original, run.reference_outputs)
        )
        self._conclusion.overview.add(stages, *errors)

    def _module_outputs(self, run: CheckedRun) -> list[Any] | None:
        """They hold for a run only if it and all before it had the captured inputs and kept their buffers."""
        captured = self._captured.runs[run.number] if self._captured else None
        if captured is None or captured.outputs is None or self._left_capture:
            return None
        return [as_value(each) for each in captured.outputs]

    def _is_as_captured(self, run: CheckedRun) -> bool:
        call = Call.of(self._captured.runs[run.number].inputs) if self._captured else None
        program = run.paired.method.program
        is_same = (
            call is not None and call.fits(program) and same_inputs(call.bind(program), run.start.reference)
        )
        return is_same and not any(each.code == "buffer_reset" for each in run.findings)

    def _add_case(self, case: CaseRow, reference: cases.Agreement | None, rows: list[Row]) -> None:
        self._cases.append(case)
        if case.status != "fail" or any(row.status == CULPRIT for row in rows) or case.mismatched is None:
            return
        if reference and reference.mismatched and reference.rel_l2 > _OTHER_MODEL:
            found = doubt("case_of_other_model", case=case.case, method=case.method)
        else:
            limits = {"rtol": self._options.rtol, "atol": self._options.atol}
            found = remark("case_fails_blamelessly", case=case.case, method=case.method, **limits)
        self._conclusion.findings.append(found)

    def _inputs_of(self, number: int, prober: Prober) -> Candidate | None:
        method = self._methods[number]
        if given := self._given.get(number):
            return replace(given, trust=Trust.GIVEN) if self._runs_are_alike else given
        if self._captured is not None:
            try:
                values = bind_inputs(method.program, self._captured.runs[number].inputs)
                return Candidate(values, remark("captured_inputs"), Trust.GIVEN)
            except InputMismatchError:
                pass
        if number in self._listed and state.mutable_holders(method):
            # Where runs build on each other, the inputs of another run are no alternative.
            return self._listed[number]
        likeliest = prober.paired.block.bundled_input_index
        if likeliest is None:
            earlier = sum(other is method for run, other in self._methods.items() if run < number)
            likeliest = earlier % max(len(cases_of(self._files, method)), 1)
        samples = (
            Candidate(call.bind(method.program), call.origin, Trust.LISTED)
            for call in self._samples
            if call.method in ("", method.name) and call.fits(method.program)
        )
        candidates = chain(samples, stored_candidates(self._files, method, likeliest))
        return choose_inputs(
            prober, candidates, buffer_start(prober, self._buffers).own, self._listed.get(number)
        )

    @cached_property
    def _listed(self) -> dict[int, Candidate]:
        """By run, where the folder holds inputs for as many runs as the dump has."""
        graphs = {name: each.program for name, each in self._all_methods.items()}
        calls, methods = list(calls_in_files(self._files, graphs)), self._methods.values()
        if len(calls) != len(methods) or not all(
            c.fits(m.program) for c, m in zip(calls, methods, strict=True)
        ):
            return {}
        return {
            run: Candidate(c.bind(self._methods[run].program), c.origin, Trust.IN_ORDER)
            for run, c in enumerate(calls)
        }

    @cached_property
    def _runs_are_alike(self) -> bool:
        """Runs that end in the same bytes had the same inputs, so one set of inputs stands for them all."""
        endings = set()
        for number in self._given:
            events = self._evidence.dump.runs[number].debug_events
            last = [
                value for event in events[-1:] for value in event.values if isinstance(value, LoggedTensor)
            ]
            endings.add(tuple(bytes(stored_in(self._evidence.buffer, tensor).data[:4096]) for tensor in last))
        return len(endings) == 1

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

    @cached_property
    def _damage(self) -> Finding | None:
        return damage_to_buffer(self._files, self._evidence)

    def _check_buffer(self, run: CheckedRun) -> None:
        """A damaged buffer can look like any fault, so it withdraws all that the run's tensors showed."""
        if not (run.findings or any(each.failed or each.misread for each in run.tensors)):
            return
        if self._damage is None:
            self._refuse_other_buffer(run)
        if damage := self._damage or copies_disagree(self._evidence.buffer, run.tensors):
            run.findings = [damage]
            for tensor in run.tensors:
                tensor.misread, tensor.stale, tensor.first_nonfinite = None, (), []
                tensor.excuse(damage)

    def _refuse_other_buffer(self, run: CheckedRun) -> None:
        errors = [
            each.own.rel_l2 for each in run.tensors if each.own and each.own.count + each.own.mismatched
        ]
        unrelated = sum(error > _UNRELATED for error in errors)
        if unrelated < max(0.7 * len(errors), 2):
            return
        is_consistent = repeats_outputs(self._evidence.dump, self._evidence.buffer)
        if is_consistent is False or (is_consistent is None and unrelated >= 8):
            raise foreign_buffer(self._evidence)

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
