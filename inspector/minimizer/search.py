"""The search of one run: the whole, then its inner values, then ever smaller subgraphs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.device.errors import RunError
from inspector.diff.options import Options
from inspector.errors import InspectorError
from inspector.findings import Cause, Finding, Phase, doubt, fault, remark
from inspector.ir.graph import TensorMeta
from inspector.lowering.buffer_writes import failing_writes
from inspector.lowering.keep_off import keep_off
from inspector.lowering.strategies import STRATEGIES
from inspector.lowering.subjects import Subject
from inspector.lowering.units import Unit
from inspector.minimizer.dissection import Cut, Dissection
from inspector.minimizer.output_checker import CheckedOutput
from inspector.minimizer.trials import LOWERING_ERROR, NOT_TRIED, PASS, WRONG, Bench, Subgraph, Trial
from inspector.numerics.metrics import compare
from inspector.numerics.ties import picks_positions
from inspector.numerics.tolerance import Tolerance
from inspector.replay.tensors import dtype_name

Units = tuple[Unit, ...]


@dataclass(frozen=True)
class Settings:
    strategy: str
    find_all: bool
    expose: bool | Sequence[str]
    on_failure: Callable[[Subgraph], Any] | None
    accumulate: bool
    skip: Sequence[str]
    start: str | None
    end: str | None
    tolerance: Tolerance | None
    precision: str | None

    def __post_init__(self) -> None:
        Options(precision=self.precision, tolerance=self.tolerance)
        if self.strategy not in STRATEGIES:
            raise InspectorError(
                f"There is no strategy {self.strategy!r}. Use one of: {', '.join(STRATEGIES)}."
            )


@dataclass
class Search:
    """Everything found so far is in the fields, so that an interrupt loses nothing."""

    bench: Bench
    settings: Settings
    units: Units
    culprits: list[Trial] = field(default_factory=list)
    # The smallest failing subgraph of the culprit that is being shrunk.
    best: Trial | None = None
    exposed: list[CheckedOutput] = field(default_factory=list)
    exposing_changed_result: bool | None = None
    workaround: Trial | None = None
    findings: list[Finding] = field(default_factory=list)
    anything_ran: bool = False
    # The gaps that keep a search without a culprit from `match`.
    skipped: list[Finding] = field(default_factory=list)
    blunt: list[Finding] = field(default_factory=list)
    _trials: dict[Units, Trial] = field(default_factory=dict)

    @property
    def dissection(self) -> Dissection:
        return self.bench.checker.dissection

    def run(self) -> None:
        remaining, looked = self.units, False
        while remaining and (self.settings.find_all or not self.culprits):
            count = len(self.culprits)
            whole = self._trial(remaining, "the rest" if count else "whole graph")
            self.best = whole if whole.failed else None
            if whole.outputs is not None and self.settings.expose and not looked:
                looked = True
                self._look_inside(whole)
            if len(self.culprits) == count:
                if not whole.failed:
                    self._note_gaps(whole)
                    break
                self._shrink(whole)
            self.best = None
            remaining = self._without_culprits(remaining)
        if not self.culprits:
            self._try_as_exported()
        elif not self.anything_ran:
            self._check_that_anything_runs()
        self._try_workaround()

    def _note_gaps(self, whole: Trial) -> None:
        if whole.kind == NOT_TRIED:
            self.skipped.append(remark("not_all_judged", reason=whole.findings))
        # Inner values make up for a blunt check of the outputs, if each of them was checked sharply.
        sharper = self.exposed if self.exposed and not self.exposing_changed_result else whole.judged
        if wide := [each.allowance or 0.0 for each in sharper if each.judgment.is_blunt]:
            self.blunt.append(remark("blunt_search", allowance=max(wide)))

    def _trial(self, units: Units, purpose: str, exposed: Sequence[Unit] = ()) -> Trial:
        if not exposed and units in self._trials:
            return self._trials[units]
        trial = self.bench.trial(units, purpose, exposed)
        self.anything_ran |= trial.outputs is not None
        if trial.failed and self.settings.on_failure:
            self.settings.on_failure(self.bench.subgraph(trial))
        if not trial.failed:
            trial.program, trial.content, trial.data = None, None, []
        return trial if exposed else self._trials.setdefault(units, trial)

    def _shrink(self, start: Trial) -> None:
        def fails(units: Units) -> bool:
            trial = self._trial(units, "search")
            same = trial.failed and trial.symptom == start.symptom
            if same and (self.best is None or len(units) < len(self.best.units)):
                self.best = trial
            return same

        self.best = start
        self.culprits.append(self._trials[STRATEGIES[self.settings.strategy](start.units, fails)])
        self.best = None

    def _without_culprits(self, units: Units) -> Units:
        gone = {unit for trial in self.culprits for unit in trial.units}
        if self.bench.accumulate:
            # All that follows a culprit inherits its error.
            tainted = {value for unit in gone for value in unit.outputs}
            for unit in self.dissection.units:
                if any(tainted.intersection(node.inputs) for node in unit.nodes):
                    gone.add(unit)
                    tainted.update(unit.outputs)
        return tuple(unit for unit in units if unit not in gone)

    def _look_inside(self, whole: Trial) -> None:
        dissection, expose = self.dissection, self.settings.expose
        chosen = [
            unit
            for unit in whole.units
            if (
                not dissection.stays_hidden(unit)
                if isinstance(expose, bool)
                else any(dissection.matches(unit, p) for p in expose)
            )
        ]
        is_same = dissection.cut(whole.units, chosen).outputs == whole.cut.outputs
        inside = whole if is_same else self._trial(whole.units, "values exposed", chosen)
        if inside.outputs is None:
            self.findings.append(remark("not_exposed", kind=inside.kind, reason=inside.findings))
            return
        self.exposed = inside.judged
        self._compare_results(whole, inside)
        if self.exposing_changed_result and not whole.failed:
            return
        for judged in (each for each in inside.judged if each.failed):
            if self.culprits and not self.settings.find_all:
                self.findings.append(remark("more_exposed_wrong"))
                break
            suspects = self._without_culprits(whole.units)
            if not any(judged.value in unit.outputs for unit in suspects):
                continue
            alone = self._trial(
                tuple(u for u in suspects if set(u.operators) & set(judged.nodes)), "suspect alone"
            )
            if alone.kind == WRONG:
                self._shrink(alone)
            elif not whole.failed:
                self.findings.append(doubt("wrong_only_in_graph", value=judged.value))
        if self.culprits and not whole.failed:
            self.findings.append(remark("hidden_at_outputs"))

    def _compare_results(self, whole: Trial, inside: Trial) -> None:
        assert whole.outputs is not None and inside.outputs is not None
        pairs = {name: (inside.outputs[name], each) for name, each in whole.outputs.items()}
        inputs = {name: self.dissection.values[name] for name in whole.cut.inputs}
        checker = inside.checker or self.bench.checker
        moved = [
            checker.one(name, exposed, inputs, plain)
            for name, (exposed, plain) in pairs.items()
            if exposed.shape == plain.shape and not compare(exposed, plain).is_exact
        ]
        self.exposing_changed_result = any(each.failed for each in moved)
        if self.exposing_changed_result:
            error = max(each.rel_l2 or 0 for each in moved)
            self.findings.append(remark("exposing_changed_result", error=error))

    def _try_as_exported(self) -> None:
        """A subgraph is exported afresh for this run's inputs, with no buffers and no random nodes."""
        dissection, subject = self.dissection, self.dissection.subject
        random = [unit for unit in dissection.units if dissection.is_random(unit)]
        other_inputs = _inputs_unlike_example(subject)
        differs = subject.exported.range_constraints or dissection.is_stateful or other_inputs
        if differs and self._can_run_as_exported():
            trial = self.bench.as_exported("as exported")
        elif (random or other_inputs) and len(self.units) + len(random) == len(dissection.units):
            trial = self.bench.unjudged_trial("as exported", subject.exported, must_run=True)
            trial.units, trial.is_as_exported = tuple(dissection.units), True
        else:
            return
        if not trial.failed:
            return
        alone = (self._trial((unit,), "random node alone") for unit in random)
        if same := next((each for each in alone if each.kind == trial.kind), None):
            self.culprits.append(same)
        elif other_inputs and trial.kind != LOWERING_ERROR:
            self.findings.append(other_inputs)
        else:
            self.culprits.append(trial)
            self._explain_as_exported(trial)

    def _explain_as_exported(self, trial: Trial) -> None:
        exported = self.dissection.subject.exported

        def fails_to_lower(program: ExportedProgram) -> bool:
            return self.bench.unjudged_trial("fewer writes", program).failed

        if trial.kind == LOWERING_ERROR:
            trial.writes = failing_writes(exported, fails_to_lower)
        if trial.writes:
            self.findings.append(remark("write_stops_lowering", names=tuple(n.name for n in trial.writes)))
            return
        differences = {
            "dynamic sizes": exported.range_constraints,
            "mutable buffers": self.dissection.is_stateful,
        }
        suspects = tuple(name for name, present in differences.items() if present)
        self.findings.append(remark("fails_only_as_exported", suspects=suspects))

    def _can_run_as_exported(self) -> bool:
        dissection = self.dissection
        has_choices = any(
            picks_positions(node)
            for node in dissection.graph.nodes
            if node.outputs[-1] not in dissection.returned
        )
        return dissection.is_fresh and len(self.units) == len(dissection.units) and not has_choices

    def _check_that_anything_runs(self) -> None:
        """A broken pass or an absent device fails every subgraph, so the first node would be blamed."""
        blamed = {node.base_op for unit in self.culprits[0].units for node in unit.operators}
        inputs = (torch.ones(1, 4),)
        program = torch.export.export(torch.nn.Tanh() if "relu" in blamed else torch.nn.ReLU(), inputs)
        control = Trial("control", (), Cut([], [], []), PASS, program=program, inputs=list(inputs))
        try:
            self.bench.run(control, self.bench.lowering)
        except RunError as error:
            raise InspectorError(
                f"Even a program of one activation fails ({error.kind}), so no node is to blame. Check the "
                f"lowering and the runner.\n{error}"
            ) from error
        self.bench.on_trial(control)

    def _try_workaround(self) -> None:
        lowering, units = self.bench.lowering, [unit for trial in self.culprits for unit in trial.units]
        partitioners = lowering.partitioners(lowering.partitioner)
        if not units or not partitioners or self.culprits[0].is_as_exported:
            return
        changed = dataclasses.replace(
            lowering, compile_specs=None, partitioner=keep_off(partitioners, self.dissection.roots(units))
        )
        purpose = "culprits kept off"
        if self._can_run_as_exported():
            self.workaround = self.bench.as_exported(purpose, changed)
        else:
            self.workaround = dataclasses.replace(self.bench, lowering=changed).trial(self.units, purpose)


def _inputs_unlike_example(subject: Subject) -> Finding | None:
    """For the first input whose dtype or fixed sizes are not those that the program was exported with."""
    holders = {
        node.name: node.meta.get("val") for node in subject.exported.graph.nodes if node.op == "placeholder"
    }
    for name, given in zip(subject.exported.graph_signature.user_inputs, subject.inputs, strict=False):
        example = holders.get(str(name))
        if isinstance(example, torch.Tensor) and isinstance(given, torch.Tensor):
            sizes = tuple(size if isinstance(size, int) else None for size in example.shape)
            expected, actual = (
                TensorMeta(dtype_name(example), sizes),
                TensorMeta(dtype_name(given), tuple(given.shape)),
            )
            if not expected.admits(actual.dtype, tuple(given.shape)):
                found = fault(
                    "input_unlike_export", Cause.INPUT, name=name, actual=str(actual), expected=str(expected)
                )
                return found.at(Phase.RUN).about(names=[name])
    return None
