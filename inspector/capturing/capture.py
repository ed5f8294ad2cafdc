"""Exports, lowers, runs and traces a model."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch.utils import _pytree as pytree

from inspector.capturing.finished_program import open_finished
from inspector.capturing.folder import (
    check_folder,
    keep_failed,
    scratch_folder,
    write_capture,
    write_for_device,
)
from inspector.capturing.packing import packed_if_worthwhile
from inspector.device.buffer_size import room_for_inner_tensors
from inspector.device.errors import RunError
from inspector.device.generate import convention_for_generating
from inspector.device.interface import Device
from inspector.device.session import TIMING_RUNS, DeviceSession
from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.formats.program import read_program
from inspector.formats.source import Source, open_source
from inspector.inputs.calls import Call
from inspector.lowering.calls import leaves_of
from inspector.lowering.eager import eager_outputs
from inspector.lowering.inside import expose
from inspector.lowering.keep_off import check_kept_off
from inspector.lowering.lower import Artifact, Lowered, Lowering, check_graph_names, data_files, recorded
from inspector.lowering.prepare import Prepared, explained, prepare, split_options
from inspector.lowering.quiet import quietly
from inspector.lowering.subjects import recorded_backend, recorded_model
from inspector.views.wording import Wording, counted

_NOTABLE_BYTES = 2**30


@dataclass(frozen=True)
class Request:
    """The options of `inspector.capture` that are not about exporting or lowering."""

    out: str | os.PathLike[str] | None = None
    extra_graphs: Mapping[str, Any] | None = None
    generate: int = 0
    inside: bool | str | Sequence[str] = False
    run: bool = True
    timing_runs: int = TIMING_RUNS
    # For a second lowering: what the diff is to say if it does not show the first run's fault.
    unreproduced: Sequence[Finding] = ()


def captured_files(
    model: Any, inputs: Any, options: Mapping[str, Any], request: Request, device: Device
) -> list[Source]:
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
            lowered = replace(lowered, repairs=(*lowered.repairs, *request.unreproduced))
            runs = runs_of(prepared, lowered.program)
        try:
            runs += generated(lowered, runs, generate, device) if generate else []
            runs = _with_eager_outputs(prepared, runs) if prepared else runs
            if prepared and inside and request.run:
                runs = _with_plain_outputs(prepared, lowering, runs, device)
        except RunError as error:
            keep_failed(target, lowered, runs, error, None)
            raise
        if not request.run:
            return write_for_device(target, lowered, runs)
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
    return replace(lowered, reports=reports, repairs=(*prepared.repairs, *lowered.repairs))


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
) -> list[Source]:
    """An earlier capture in `out` stays until this one has run."""

    def tell(size: int) -> None:
        if size > _NOTABLE_BYTES or announce:
            runs_in_words = counted(len(runs), "run")
            print(
                f"The debug buffer of {runs_in_words} will take up to {size / 1e6:,.1f} MB.", file=sys.stderr
            )

    check_folder(out, lowered)
    inner = room_for_inner_tensors(lowered.program, lowered.record, runs)
    with DeviceSession(device, lowered.program, lowered.data.values()) as session:
        try:
            traced = session.trace(runs, inner, tell)
        except RunError as error:
            keep_failed(out, lowered, runs, error, session.partial_trace)
            raise
        # A backend that was told to log its tensors aborts without a debug buffer.
        is_timed = timing_runs > 0 and device.has_real_timings and not inner
        timing = session.time(runs, timing_runs) if is_timed else None
        ran_on = session.timed_on or traced.ran_on
        for note in ran_on.notes if ran_on else ():
            print(Wording().sentence(note), file=sys.stderr)
        # Scripts count on finding `run.bin` after a capture on the host.
        if device.streams_tensors and traced.debug_buffer:
            traced = replace(traced, debug_buffer=packed_if_worthwhile(traced.debug_buffer))
        return write_capture(out, lowered, runs, traced, timing, ran_on)
