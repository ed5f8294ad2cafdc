"""Lowers one subgraph, runs it and judges it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram

from inspector.device.errors import RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError, summary
from inspector.findings import Finding, Quoted, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.lowering.lower import Lowering
from inspector.lowering.prepare import with_own_tensors
from inspector.lowering.units import Unit
from inspector.minimizer.dissection import Cut
from inspector.minimizer.guarded import lowered_guardedly
from inspector.minimizer.output_checker import CheckedOutput, OutputChecker
from inspector.views.wording import Wording

PASS, WRONG, LOWERING_ERROR, NOT_TRIED = "pass", "wrong result", "lowering error", "not tried"


@dataclass(frozen=True)
class Subgraph:
    """What `on_failure` receives."""

    aten_nodes: list[str]
    kind: str
    message: str
    program: ExportedProgram | None = field(repr=False)
    device_inputs: list[Any] = field(repr=False)
    reference_inputs: list[Any] = field(repr=False)
    device_outputs: list[Any] | None = field(repr=False)
    reference_outputs: list[Any] = field(repr=False)


@dataclass(eq=False)
class Trial:
    purpose: str
    units: tuple[Unit, ...]
    cut: Cut
    kind: str = NOT_TRIED
    # What went wrong.
    findings: tuple[Finding, ...] = ()
    # Tells one kind of error from another, since a cut can cause an error of its own.
    error_signature: str = ""
    seconds: float = 0.0
    is_as_exported: bool = False
    judged: list[CheckedOutput] = field(default_factory=list)
    checker: OutputChecker | None = None
    program: ExportedProgram | None = None
    content: bytes | None = None
    # The program's `.ptd`, if its weights live outside it.
    data: list[bytes] = field(default_factory=list)
    # The writes to buffers without which a program that fails as exported can be lowered.
    writes: list[torch.fx.Node] = field(default_factory=list)
    inputs: list[Any] = field(default_factory=list)
    outputs: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        return self.kind not in (PASS, NOT_TRIED)

    @property
    def worst(self) -> CheckedOutput | None:
        return max(self.judged, key=lambda each: (each.failed, each.rel_l2 or 0), default=None)

    @property
    def symptom(self) -> tuple[str, str]:
        """What stays the same as a failing graph shrinks."""
        return self.kind, self.error_signature


class _LoweringError(RunError):
    def __init__(self, message: str, signature: str) -> None:
        super().__init__(LOWERING_ERROR, message)
        self.signature = signature


def _note_failure(trial: Trial, error: RunError) -> None:
    trial.kind, trial.findings = error.kind, (remark("quoted", text=Quoted(error.message)),)
    trial.error_signature = error.signature if isinstance(error, _LoweringError) else error.operator


@dataclass
class Bench:
    checker: OutputChecker
    lowering: Lowering
    device: Device
    accumulate: bool
    on_trial: Callable[[Trial], None]
    # The device's own results, which stand in for the reference's as inputs where error accumulates.
    _earlier: dict[str, Any] = field(default_factory=dict)

    def trial(self, units: Sequence[Unit], purpose: str, exposed: Sequence[Unit] = ()) -> Trial:
        dissection = self.checker.dissection
        trial = Trial(purpose, tuple(units), dissection.cut(units, exposed))
        if self.accumulate and not self._compute_earlier(trial):
            trial.findings = (remark("inputs_not_computed"),)
            return trial
        values = dissection.values | self._earlier
        trial.inputs = [dissection.as_on_device(values[name]) for name in trial.cut.inputs]
        try:
            trial.program = dissection.export(trial.cut)
        except Exception as error:
            trial.findings = (remark("not_exported", reason=Quoted(summary(error))),)
            return trial
        return self._finish(trial, self.lowering)

    def as_exported(self, purpose: str, lowering: Lowering | None = None) -> Trial:
        """The user's own program, with its dynamic sizes and its buffers."""
        dissection = self.checker.dissection
        cut = Cut(list(dissection.graph.nodes), [], dissection.returned)
        trial = Trial(
            purpose, tuple(dissection.units), cut, inputs=dissection.subject.inputs, is_as_exported=True
        )
        trial.program = dissection.subject.exported
        return self._finish(trial, lowering or self.lowering)

    def unjudged_trial(self, purpose: str, program: ExportedProgram, *, must_run: bool = False) -> Trial:
        """Passes if the program can be lowered, and run where it must, whatever it computes."""
        subject, start = self.checker.dissection.subject, time.perf_counter()
        trial = Trial(purpose, (), Cut([], [], []), PASS, program=program, inputs=subject.inputs)
        try:
            self.run(trial, self.lowering)
        except RunError as error:
            if must_run or error.kind == LOWERING_ERROR:
                _note_failure(trial, error)
        trial.seconds = time.perf_counter() - start
        self.on_trial(trial)
        return trial

    def _compute_earlier(self, trial: Trial) -> bool:
        dissection = self.checker.dissection
        missing = {name for name in trial.cut.inputs if name in dissection.graph.producers} - set(
            self._earlier
        )
        if missing:
            cone = set(dissection.graph.cone(missing))
            before = [unit for unit in dissection.units if cone.intersection(unit.operators)]
            makers = [unit for unit in before if missing.intersection(map(dissection.read_as, unit.outputs))]
            self.trial(before, "earlier results", makers)
        return missing <= set(self._earlier)

    def _finish(self, trial: Trial, lowering: Lowering) -> Trial:
        start = time.perf_counter()
        try:
            outputs = self.run(trial, lowering)
        except RunError as error:
            _note_failure(trial, error)
        else:
            self._judge(trial, outputs)
        trial.seconds = time.perf_counter() - start
        self.on_trial(trial)
        return trial

    def run(self, trial: Trial, lowering: Lowering) -> list[Any]:
        assert trial.program is not None
        method = self.checker.dissection.subject.method
        program = with_own_tensors(trial.program)
        lowered = lowered_guardedly(lambda: lowering({method: program}, record=False), self.device.timeout)
        if lowered.error is not None:
            raise _LoweringError(lowered.error, lowered.signature)
        trial.content, trial.data = lowered.content, lowered.data
        with DeviceSession(self.device, trial.content, trial.data) as session:
            return session.run([CapturedRun(method, tuple(trial.inputs))])[0]

    def _judge(self, trial: Trial, outputs: Sequence[Any]) -> None:
        names, values = trial.cut.outputs, self.checker.dissection.values
        if len(outputs) != len(names):
            raise InspectorError(
                f"The runner returned {len(outputs)} outputs for {len(names)}. Return all, in order."
            )
        returned = zip(names, outputs, strict=True)
        checker = trial.checker = self.checker.for_program(trial.content or b"")
        trial.outputs = {name: each for name, each in returned if isinstance(values.get(name), torch.Tensor)}
        if self.accumulate:
            for name, each in trial.outputs.items():
                self._earlier.setdefault(checker.dissection.read_as(name), each)
            trial.judged = [checker.one(name, each, {}) for name, each in trial.outputs.items()]
        else:
            trial.judged = checker.own_errors(trial.outputs, trial.cut.inputs)
        worst = trial.worst
        unjudged = next((each for each in trial.judged if each.rel_l2 is None), None)
        trial.kind = WRONG if worst and worst.failed else NOT_TRIED if unjudged else PASS
        reason = worst if trial.failed else unjudged
        trial.findings = reason.findings if reason else ()

    def subgraph(self, trial: Trial) -> Subgraph:
        dissection = self.checker.dissection

        def copies(names: Sequence[str], values: Mapping[str, Any]) -> list[Any]:
            return [dissection.as_on_device(values[name]) for name in names if name in values]

        return Subgraph(
            dissection.names(trial.units),
            trial.kind,
            Wording().paragraph(trial.findings) or "",
            trial.program,
            trial.inputs,
            copies(trial.cut.inputs, dissection.values) or trial.inputs,
            None if trial.outputs is None else list(trial.outputs.values()),
            copies(trial.cut.outputs, dissection.values),
        )
