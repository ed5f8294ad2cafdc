"""Exports, lowers, runs and traces a model on this machine."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch.utils import _pytree as pytree

from inspector.capturing.finished_program import open_finished
from inspector.device.buffer_size import room_for_inner_tensors
from inspector.device.generate import convention_for_generating
from inspector.device.interface import Device, Trace
from inspector.device.layouts import laid_out_for, raw_input_files
from inspector.device.session import TIMING_RUNS, DeviceSession
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, to_document
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.inputs.calls import Call
from inspector.lowering.calls import leaves_of
from inspector.lowering.eager import eager_outputs
from inspector.lowering.inside import expose
from inspector.lowering.keep_off import check_kept_off
from inspector.lowering.lower import Artifact, Lowered, Lowering, check_graph_names, data_files, recorded
from inspector.lowering.prepare import Prepared, explained, prepare, split_options
from inspector.lowering.quiet import quietly
from inspector.lowering.subjects import recorded_backend, recorded_model
from inspector.storage.own_folder import OwnFolder
from inspector.views.wording import counted

_NOTABLE_BYTES = 2**30
RECORD, PROGRAM, DUMP, BUFFER, TIMING = "model.etrecord", "model.pte", "run.etdp", "run.bin", "timing.etdp"


@dataclass(frozen=True)
class Request:
    """The options of `inspector.capture` that are not about exporting or lowering."""

    out: str | os.PathLike[str] | None = None
    extra_graphs: Mapping[str, Any] | None = None
    generate: int = 0
    inside: bool | str | Sequence[str] = False
    run: bool = True
    timing_runs: int = TIMING_RUNS


def captured_files(
    model: Any, inputs: Any, options: Mapping[str, Any], request: Request, device: Device
) -> list[Path]:
    """`model` may be the `Files` of a finished program. `options` are those of export and lowering."""
    generate, inside = request.generate, request.inside
    if inside and isinstance(model, Files):
        # A finished program cannot return more values, so its record's graph is lowered again.
        if not options.get("partitioner") and not options.get("lower"):
            options = {**options, "partitioner": recorded_backend(model)}
        with quietly():
            model, inputs = recorded_model(model, inputs)
    if generate and not request.run:
        raise InspectorError("generate= feeds back the device's tokens, so it needs a run. Drop run=False.")
    target = Path(request.out).expanduser() if request.out is not None else scratch_folder()
    check_folder(target)
    if not isinstance(generate, int) or generate < 0:
        raise InspectorError(f"generate= is {generate!r}. Give a number of tokens, zero or more.")
    preparation, lowering = split_options("capture", options)
    if request.run:
        device.start()
    with tempfile.TemporaryDirectory() as scratch:
        prepared = None
        if isinstance(model, Files):
            _refuse_options({**options, "extra_graphs": request.extra_graphs})
            lowered, runs = open_finished(model, inputs)
        else:
            with quietly():
                if request.extra_graphs:
                    check_graph_names(request.extra_graphs)
                prepared = prepare(model, inputs, generate=generate, **preparation)
                programs = prepared.programs
                programs = expose(programs, inside, lowering.returns_quantized) if inside else programs
                lowered = _lowered(
                    replace(prepared, programs=programs), lowering, request.extra_graphs, Path(scratch)
                )
            runs = runs_of(prepared, lowered.program)
        runs += generated(lowered, runs, generate, device) if generate else []
        runs = _with_eager_outputs(prepared, runs) if prepared else runs
        if not request.run:
            return _write_for_device(target, lowered, runs)
        runs = _with_plain_outputs(prepared, lowering, runs, device) if prepared and inside else runs
        return run_and_write(target, lowered, runs, device, request.timing_runs, announce=generate > 0)


def _refuse_options(options: Mapping[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InspectorError(
            f"The program is already lowered, so {given[0]}= has no effect. Pass the module."
        )


def _lowered(
    prepared: Prepared, lowering: Lowering, extra_graphs: Mapping[str, Any] | None, folder: Path
) -> Lowered:
    check_kept_off(lowering.partitioner, prepared.programs.values())
    reports: dict[str, bytes] = {}
    with explained("Lowering"):
        manager = lowering(prepared.programs, reports=reports)
    with explained("Writing the ETRecord"):
        lowered = recorded(manager, prepared.programs, extra_graphs, prepared.float_programs, folder)
    return replace(lowered, reports=reports)


def generated(
    lowered: Lowered, prompt: Sequence[CapturedRun], count: int, device: Device
) -> list[CapturedRun]:
    method = prompt[-1].method
    convention = convention_for_generating(
        Record(open_source(lowered.record)).device_graph(method), prompt[-1]
    )
    with DeviceSession(device, lowered.program, lowered.data.values()) as session:
        return session.generate(prompt, convention, count)


def _with_eager_outputs(prepared: Prepared, runs: Sequence[CapturedRun]) -> list[CapturedRun]:
    specs = {name: each.call_spec.in_spec for name, each in prepared.programs.items()}
    generated = [
        Call(run.method, *pytree.tree_unflatten(run.inputs, specs[run.method]))
        for run in runs[len(prepared.calls) :]
    ]
    with quietly():
        outputs = eager_outputs(prepared.untouched, [*prepared.calls, *generated])
    return [replace(run, outputs=each) for run, each in zip(runs, outputs, strict=True)]


def _with_plain_outputs(
    prepared: Prepared, lowering: Lowering, runs: Sequence[CapturedRun], device: Device
) -> list[CapturedRun]:
    """Exposing a value keeps a backend from fusing across it, so the program also runs as it would ship."""
    with quietly(), explained("Lowering"):
        manager = lowering(prepared.programs, record=False)
    with DeviceSession(device, manager.buffer, data_files(manager).values()) as session:
        outputs = session.run(runs, keep_layout=True)
    return [replace(run, plain_outputs=tuple(each)) for run, each in zip(runs, outputs, strict=True)]


def _write_for_device(out: Path, lowered: Lowered, runs: Sequence[CapturedRun]) -> list[Path]:
    """ExecuTorch's example runners read raw files, so the first run's inputs are written that way too."""
    plan = read_program(open_source(lowered.program)).methods[runs[0].method]
    raw = raw_input_files(laid_out_for(plan, runs[0].inputs))
    contents = {RECORD: lowered.record, PROGRAM: lowered.program, **lowered.data, **lowered.reports, **raw}
    _folder(out).check(contents)
    return _folder(out).write(contents, to_document(runs, b""))


def _folder(out: Path) -> OwnFolder:
    return OwnFolder(out, "inputs.pt", "capture")


def check_folder(out: Path) -> None:
    _folder(out).check((RECORD, PROGRAM, DUMP, BUFFER, TIMING))


def scratch_folder() -> Path:
    made = tempfile.mkdtemp(prefix="etinspect-")
    atexit.register(shutil.rmtree, made, ignore_errors=True)
    return Path(made)


def runs_of(prepared: Prepared, program: Artifact) -> list[CapturedRun]:
    plans = read_program(open_source(program)).methods
    if lost := [call.method for call in prepared.calls if call.method not in plans]:
        raise InspectorError(
            f"The lowered program has no method {lost[0]!r}. Keep the methods' names in lower=."
        )
    # An input keeps its layout: where the runtime misreads it, it does so in the user's app too.
    return [
        CapturedRun(call.method, tuple(leaves_of(call, prepared.programs[call.method])))
        for call in prepared.calls
    ]


def run_and_write(
    out: Path,
    lowered: Lowered,
    runs: Sequence[CapturedRun],
    device: Device,
    timing_runs: int = TIMING_RUNS,
    announce: bool = False,
) -> list[Path]:
    """An earlier capture in `out` stays until this one has run."""

    def tell(size: int) -> None:
        if size > _NOTABLE_BYTES or announce:
            runs_in_words = counted(len(runs), "run")
            print(
                f"The debug buffer of {runs_in_words} will take up to {size / 1e6:,.1f} MB.", file=sys.stderr
            )

    _folder(out).check([*lowered.data, *lowered.reports])
    inner = room_for_inner_tensors(lowered.program, lowered.record, runs)
    with DeviceSession(device, lowered.program, lowered.data.values()) as session:
        traced = session.trace(runs, inner, tell)
        # A backend that was told to log its tensors aborts without a debug buffer.
        timing = session.time(runs, timing_runs) if timing_runs > 0 and not inner else None
        return write_capture(out, lowered, runs, traced, timing)


def write_capture(
    out: Path, lowered: Lowered, runs: Sequence[CapturedRun], traced: Trace, timing: bytes | None = None
) -> list[Path]:
    contents = {
        RECORD: lowered.record,
        PROGRAM: lowered.program,
        DUMP: traced.dump,
        BUFFER: traced.debug_buffer or b"",
        **({TIMING: timing} if timing else {}),
        **lowered.data,
        **lowered.reports,
    }
    return _folder(out).write(contents, to_document(runs, traced.dump))
