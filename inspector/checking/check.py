"""Lowers and runs a model again and again, each time past the blockers found so far."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from inspector.capturing.capture import run_and_write
from inspector.capturing.finished_program import open_finished
from inspector.checking.attempt import Attempt
from inspector.checking.misfits import SIZE_REMEDIES, misfits, wider_shapes
from inspector.checking.result import CheckResult
from inspector.checking.search import located
from inspector.device.errors import DeviceError, RunError
from inspector.device.failures.explain import findings_in_program
from inspector.device.failures.locate import Locator
from inspector.device.interface import Device
from inspector.device.layouts import laid_out_for
from inspector.device.session import DeviceSession
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL
from inspector.diff.result import Diagnosis
from inspector.errors import InspectorError
from inspector.findings import Cause, Finding, Phase, Quoted, Severity, doubt, merged_by_line, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.discover import discover
from inspector.formats.files import Files
from inspector.formats.program import PlannedTensor
from inspector.formats.source import open_source
from inspector.formats.tensors.tensor_files import read_tensor_file
from inspector.inputs.values import flat_leaves
from inspector.lowering.calls import leaves_of
from inspector.lowering.eager import eager_outputs
from inspector.lowering.explained import explained
from inspector.lowering.keep_off import check_kept_off
from inspector.lowering.lower import Lowered, Lowering, data_files, recorded
from inspector.lowering.prepare import Prepared, prepare, split_options
from inspector.lowering.quiet import quietly
from inspector.lowering.repairs import lowers_only_without_grad
from inspector.mapping.method import Method
from inspector.numerics.outputs import agreement
from inspector.replay.tensors import as_value

Diagnose = Callable[[Sequence[Any]], Diagnosis]
# Each costs a lowering. All that one lowering or one load shows is passed in one attempt.
_MAX_ATTEMPTS = 16
# Our copy has these repairs, so getting past their phase shows that they work.
_APPLIED = (
    "needed_eval",
    "needed_contiguous",
    "needed_no_grad",
    "needed_integers_spared",
    "needed_quantized_kernels",
    "other_layout",
)
_ORDER = list(Phase)


def checked(
    model: Any, inputs: Any, options: Mapping[str, Any], device: Device, diagnose: Diagnose
) -> CheckResult:
    """`model` may be the `Files` of a finished program. `diagnose` gives the diff of a capture's files."""
    device.start()
    with quietly(), tempfile.TemporaryDirectory(prefix="etinspect-", ignore_cleanup_errors=True) as folder:
        checker = _Checker(device, diagnose, Path(folder))
        if isinstance(model, Files):
            checker.check_finished(model, inputs, options)
        else:
            checker.check_model(model, inputs, *split_options("check", options))
    in_order = sorted(checker.found, key=lambda each: _ORDER.index(each.phase or Phase.RUN))
    return CheckResult(merged_by_line(in_order), checker.methods)


def _as_blocker(repair: Finding) -> Finding:
    return replace(repair.saying(tried=1), severity=Severity.FAULT) if repair.code in _APPLIED else repair


def _blockers_of(error: InspectorError) -> list[Finding]:
    """An error without a phase is about the options or the files, and no verdict on the model."""
    if not any(each.phase for each in error.found):
        raise error
    return [each for each in error.found if each.phase]


@dataclass
class _Checker:
    device: Device
    diagnose: Diagnose
    folder: Path
    found: list[Finding] = field(default_factory=list)
    methods: Mapping[str, Method] = field(default_factory=dict)
    _first_lowered: Locator | None = None

    def check_model(
        self, model: Any, inputs: Any, preparation: Mapping[str, Any], lowering: Lowering
    ) -> None:
        try:
            prepared = prepare(model, inputs, go_on=True, **preparation)
        except InspectorError as error:
            self.found += _blockers_of(error)
            self._stop_after(self.found[-1])
            return
        check_kept_off(lowering.partitioner, prepared.programs.values())
        self.found += map(_as_blocker, prepared.repairs)
        if isinstance(model, nn.Module) and "forward" in prepared.programs:
            program = (prepared.float_programs or prepared.programs)["forward"]
            self.found += map(_as_blocker, lowers_only_without_grad(model, program))
        outputs = eager_outputs(prepared.untouched, prepared.calls)
        runs = [
            CapturedRun(call.method, tuple(leaves_of(call, prepared.programs[call.method])), each)
            for call, each in zip(prepared.calls, outputs, strict=True)
        ]
        self._go_through(
            Attempt(prepared.programs, lowering, runs, prepared.float_programs, prepared.is_draft)
        )
        too_large = [each for each in self.found if each.remedy in SIZE_REMEDIES]
        if (
            too_large
            and isinstance(model, nn.Module)
            and (line := self._widened(model, inputs, preparation, lowering, prepared, runs))
        ):
            self.found = [
                each.saying(lines=(line,), tried=1) if each in too_large else each for each in self.found
            ]

    def _widened(
        self,
        model: nn.Module,
        inputs: Any,
        preparation: Mapping[str, Any],
        lowering: Lowering,
        prepared: Prepared,
        runs: Sequence[CapturedRun],
    ) -> str | None:
        """The line with dynamic sizes that cover every run, if the model then takes them all."""
        example = prepared.calls[0]
        is_flat = not example.kwargs and len(example.args) == len(runs[0].inputs)
        if not is_flat or list(prepared.programs) != ["forward"] or self._first_lowered is None:
            return None
        shapes, line = wider_shapes(prepared.programs["forward"], self._first_lowered.plans["forward"], runs)
        with contextlib.suppress(InspectorError), explained("Lowering"):
            wider = prepare(model, inputs, **{**preparation, "dynamic_shapes": shapes})
            manager = lowering(wider.programs, record=False)
            with DeviceSession(self.device, manager.buffer, data_files(manager).values()) as session:
                session.run(runs)
            return line
        return None

    def _go_through(self, attempt: Attempt) -> None:
        # For each blocker with a remedy on trial: what it says if the model gets through with that.
        on_trial: dict[Finding, Finding] = {}
        for _ in range(_MAX_ATTEMPTS):
            blockers = self._blockers_in(attempt)
            if not blockers:
                self.found = [on_trial.get(each, each) for each in self.found]
                return
            before = attempt
            for blocker in blockers:
                attempt = self._past(blocker, attempt, on_trial)
            if attempt == before or not _can_be_made(attempt):
                break
        self._stop_after(blockers[-1])

    def _past(self, blocker: Finding, attempt: Attempt, on_trial: dict[Finding, Finding]) -> Attempt:
        """Notes the blocker, and returns the attempt that gets past it."""
        nodes = set(blocker.aten_nodes)
        if earlier := [
            each
            for each in self.found
            if each.get("op") and nodes.intersection(each.aten_nodes) and each.code not in _APPLIED
        ]:
            # What a remedy put in the node's place blocks too, so the remedy is of no use.
            for each in earlier:
                on_trial.pop(each, None)
            return attempt.without(blocker)
        self.found.append(blocker)
        if remedied := attempt.with_remedy_for(blocker):
            attempt, on_trial[blocker] = remedied
            return attempt
        return attempt.without(blocker)

    def _stop_after(self, blocker: Finding) -> None:
        if blocker.phase and blocker.phase is not Phase.RUN:
            self.found.append(remark("checked_in_part", phase=blocker.phase.value))

    def _blockers_in(self, attempt: Attempt) -> list[Finding]:
        """What stops this attempt. What does not stop it goes straight to `found`."""
        if attempt.is_draft and not _can_be_made(attempt):
            self._stop_after(self.found[0])
            return []
        try:
            with explained("Lowering"):
                manager = attempt.lowering(attempt.programs)
        except InspectorError as error:
            return [self._with_node(each, attempt) for each in _blockers_of(error)]
        try:
            with explained("Writing the ETRecord"):
                lowered = recorded(
                    manager, attempt.programs, None, {} if attempt.is_cut else attempt.float_programs
                )
        except InspectorError as error:
            if error.__cause__ is None:
                raise
            self.found += (replace(each, severity=Severity.DOUBT) for each in error.found)
            lowered = Lowered(manager.buffer, b"", data_files(manager))
        self.found += map(_as_blocker, lowered.repairs)
        failures = self._run(replace(lowered, repairs=()), attempt.runs, is_whole=not attempt.is_cut)
        return [self._with_node(attempt.with_oldest_names(each), attempt) for each in failures]

    def _with_node(self, blocker: Finding, attempt: Attempt) -> Finding:
        is_about_a_node = blocker.cause in (None, Cause.UNSUPPORTED)
        if is_about_a_node and (not blocker.aten_nodes or blocker.remedy == "find_and_keep_off"):
            return located(replace(blocker, aten_nodes=(), source=None), attempt, self.device)
        return blocker

    def check_finished(self, files: Files, inputs: Any, options: Mapping[str, Any]) -> None:
        if given := [name for name, value in options.items() if value is not None]:
            raise InspectorError(
                f"The program is already lowered, so {given[0]}= has no effect. Pass the module."
            )
        if files.program_source is None or files.record:
            lowered, runs = open_finished(files, inputs)
        else:
            data = {each.source.file_name: bytes(each.source.data) for each in files.data_files}
            lowered = Lowered(files.program_source.path or bytes(files.program_source.data), b"", data)
            runs = _runs_without_record(files, inputs)
        absent = [each for each in findings_in_program(files) if each.cause is Cause.FILES]
        self.found += absent or self._run(lowered, runs, is_whole=True)

    def _run(self, lowered: Lowered, runs: Sequence[CapturedRun], *, is_whole: bool) -> list[Finding]:
        """Returns the failures of loading and running. An empty record stands for none."""
        locator = Locator(discover([each for each in (lowered.program, lowered.record) if each], {}))
        if is_whole and self._first_lowered is None:
            self._first_lowered, self.methods = locator, locator.methods
        runs = self._fitting(locator, runs)
        try:
            if runs and lowered.record:
                out = Path(tempfile.mkdtemp(dir=self.folder))
                self._note_diff(run_and_write(out, lowered, runs, self.device, timing_runs=0), is_whole)
            elif runs:
                with DeviceSession(self.device, lowered.program, lowered.data.values()) as session:
                    self.found.append(_against_pytorch(session.run(runs), runs))
        except RunError as error:
            error.explain(lowered.program, lowered.record or None, lowered.data.values())
            return _blockers_of(error)
        except DeviceError as error:
            self.found.append(doubt("not_run", reason=Quoted(str(error))))
        return []

    def _fitting(self, locator: Locator, runs: Iterable[CapturedRun]) -> list[CapturedRun]:
        """The runs that the program takes, in the layout that it was exported for."""
        fitting = []
        for run in runs:
            if run.method not in locator.plans:
                raise InspectorError(
                    f"The lowered program has no method {run.method!r}. Keep the methods' names in lower=."
                )
            if found := list(misfits(locator, run)):
                self.found += found
            elif any(each.code == "other_layout" for each in self.found):
                fitting.append(replace(run, inputs=laid_out_for(locator.plans[run.method], run.inputs)))
            else:
                fitting.append(run)
        return fitting

    def _note_diff(self, files: Sequence[Any], is_whole: bool) -> None:
        try:
            diagnosis = self.diagnose(files)
        except InspectorError as error:
            self.found.append(doubt("not_compared", reason=Quoted(str(error))))
            return
        for each in diagnosis.findings:
            # Of a program with stand-ins, only the operators are still the user's.
            if each.severity is Severity.FAULT and (is_whole or each.cause is Cause.OPERATOR):
                phase = Phase.EXPORT if each.cause is Cause.EXPORT else Phase.RUN
                advised = each if each.remedy else each.with_remedy("see_the_diff")
                self.found.append(replace(advised, rows=(), phase=each.phase or phase))
            elif is_whole and each.severity < Severity.REMARK:
                self.found.append(replace(each, rows=()))


def _can_be_made(attempt: Attempt) -> bool:
    """A stand-in needs PyTorch's value for the node, and PyTorch may refuse the input too."""
    try:
        return bool(attempt.programs)
    except Exception:
        return False


def _against_pytorch(results: Sequence[Any], runs: Sequence[CapturedRun]) -> Finding:
    """For a program without a record, whose tensors the diff cannot pair."""
    pairs = [(result, run.outputs) for result, run in zip(results, runs, strict=True) if run.outputs]
    if not pairs:
        return doubt("not_compared", reason=remark("no_record_to_compare"))
    found = [agreement(result, list(outputs), DEFAULT_RTOL, DEFAULT_ATOL) for result, outputs in pairs]
    return doubt(
        "outputs_agree" if all(each and not each.mismatched for each in found) else "outputs_disagree"
    )


def _runs_without_record(files: Files, inputs: Any) -> list[CapturedRun]:
    """The given inputs for the first method, or else ones of the planned sizes for each method."""
    assert files.program is not None
    plans = files.program.methods
    if inputs is not None:
        method = "forward" if "forward" in plans else next(iter(plans))
        each_run = inputs if isinstance(inputs, list) else [inputs]
        return [CapturedRun(method, tuple(map(as_value, flat_leaves(_read(each))))) for each in each_run]

    def example(value: Any) -> Any:
        if not isinstance(value, PlannedTensor):
            return value
        return torch.empty_permuted(value.sizes, value.dim_order, dtype=getattr(torch, value.dtype)).fill_(1)

    return [
        CapturedRun(name, tuple(example(plan.values[i]) for i in plan.inputs)) for name, plan in plans.items()
    ]


def _read(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [_read(each) for each in given]
    return read_tensor_file(open_source(given)) if isinstance(given, str | os.PathLike) else given
