"""Exports, lowers, runs and traces a model on this machine."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from inspector.api.load import load
from inspector.api.run import Run
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, to_document
from inspector.formats.etrecord import Record
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.lab.calls import leaves_of
from inspector.lab.eager import eager_outputs
from inspector.lab.finished_program import is_finished, open_finished
from inspector.lab.generate import convention_for_generating, generated_runs
from inspector.lab.host import Trace, buffer_size, time_runs, trace, write_data_file
from inspector.lab.isolation import DEFAULT_TIMEOUT, isolated, start_worker
from inspector.lab.keep_off import check_kept_off
from inspector.lab.lower import Artifact, Lowered, Lowering, check_graph_names, recorded
from inspector.lab.own_folder import OwnFolder
from inspector.lab.prepare import Prepared, explained, prepare
from inspector.lab.quiet import quietly
from inspector.replay.calls import Call
from inspector.views.output import write_whole
from inspector.views.wording import counted

TIMING_RUNS = 10
_NOTABLE_BYTES = 2**30
RECORD, PROGRAM, DUMP, BUFFER, TIMING = "model.etrecord", "model.pte", "run.etdp", "run.bin", "timing.etdp"


def capture(
    model: Any,
    inputs: Any = None,
    *,
    partitioner: Any = None,
    out: str | os.PathLike[str] | None = None,
    dynamic_shapes: Any = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format | None = None,
    quantizer: Any = None,
    calibration: Any = None,
    transform_passes: Any = None,
    compile_specs: Sequence[Any] | None = None,
    compile_config: Any = None,
    backend_config: Any = None,
    lower: Callable[[Any], Any] | None = None,
    extra_graphs: Mapping[str, Any] | None = None,
    strict: bool | None = None,
    generate: int = 0,
    timing_runs: int = TIMING_RUNS,
    timeout: float = DEFAULT_TIMEOUT,
) -> Run:
    """Exports, lowers and saves a copy of the model, traces the saved program, and loads all the files.

    model: a module or an exported program, or a mapping of them by method; or a `.pte` with its record.
    inputs: those of one run, a list of runs, `{method: either}`, or `[(method, inputs), ...]`.
    partitioner: a partitioner, "xnnpack", a list, or either by method.
    quantizer: a PT2E quantizer, "int8" or "int8-dynamic". It sees `calibration`, or else the inputs.
    lower: your own function from the exported program to a program manager with an ETRecord.

    generate: after the inputs, this many steps that each feed back the device's best token.
    docs/capture.md has the other options.
    """
    lowering = Lowering(partitioner, transform_passes, compile_specs, compile_config, backend_config, lower)
    target = Path(out).expanduser() if out is not None else scratch_folder()
    check_folder(target)
    if not isinstance(generate, int) or generate < 0:
        raise InspectorError(f"generate= is {generate!r}. Give a number of tokens, zero or more.")
    preparation: dict[str, Any] = {
        "dynamic_shapes": dynamic_shapes,
        "dtype": dtype,
        "memory_format": memory_format,
        "quantizer": quantizer,
        "calibration": calibration,
        "strict": strict,
    }
    start_worker()
    with tempfile.TemporaryDirectory() as scratch:
        prepared = None
        if is_finished(model):
            _refuse_options({**preparation, **vars(lowering), "extra_graphs": extra_graphs})
            lowered, runs = open_finished(model, inputs)
        else:
            with quietly():
                if extra_graphs:
                    check_graph_names(extra_graphs)
                prepared = prepare(model, inputs, generate=generate, **preparation)
                lowered = _lowered(prepared, lowering, extra_graphs, Path(scratch))
            runs = runs_of(prepared, lowered.program)
        runs += generated(lowered, runs, generate, timeout) if generate else []
        runs = _with_eager_outputs(prepared, runs) if prepared else runs
        return load(*run_and_write(target, lowered, runs, timing_runs, timeout, announce=generate > 0))


def _refuse_options(options: Mapping[str, Any]) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        name = "lower" if given[0] == "function" else given[0]
        raise InspectorError(f"The program is already lowered, so {name}= has no effect. Pass the module.")


def _lowered(
    prepared: Prepared, lowering: Lowering, extra_graphs: Mapping[str, Any] | None, folder: Path
) -> Lowered:
    check_kept_off(lowering.partitioner, prepared.programs.values())
    with explained("Lowering"):
        manager = lowering(prepared.programs)
    with explained("Writing the ETRecord"):
        return recorded(manager, prepared.programs, extra_graphs, prepared.float_programs, folder)


def generated(
    lowered: Lowered, prompt: Sequence[CapturedRun], count: int, timeout: float
) -> list[CapturedRun]:
    method = prompt[-1].method
    convention = convention_for_generating(
        Record(open_source(lowered.record)).device_graph(method), prompt[-1]
    )
    with tempfile.TemporaryDirectory() as scratch:
        data = write_data_file(Path(scratch), lowered.data.values())
        steps = isolated(generated_runs, lowered.program, prompt, convention, count, data, timeout=timeout)
    return [CapturedRun(method, each) for each in steps]


def _with_eager_outputs(prepared: Prepared, runs: Sequence[CapturedRun]) -> list[CapturedRun]:
    specs = {name: each.call_spec.in_spec for name, each in prepared.programs.items()}
    generated = [
        Call(run.method, *pytree.tree_unflatten(run.inputs, specs[run.method]))
        for run in runs[len(prepared.calls) :]
    ]
    with quietly():
        outputs = eager_outputs(prepared.untouched, [*prepared.calls, *generated])
    return [replace(run, outputs=each) for run, each in zip(runs, outputs, strict=True)]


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
    timing_runs: int = TIMING_RUNS,
    timeout: float = DEFAULT_TIMEOUT,
    announce: bool = False,
) -> list[Path]:
    """An earlier capture in `out` stays until this one has run."""
    _folder(out).check(lowered.data)
    with tempfile.TemporaryDirectory() as scratch:
        program = lowered.program
        program = program if isinstance(program, Path) else write_whole(Path(scratch, PROGRAM), program)
        data = write_data_file(Path(scratch), lowered.data.values())
        size = isolated(buffer_size, program, runs, data, timeout=timeout)
        if size > _NOTABLE_BYTES or announce:
            print(
                f"The debug buffer of {counted(len(runs), 'run')} will take up to {size / 1e6:,.1f} MB.",
                file=sys.stderr,
            )
        traced = isolated(trace, program, runs, data, size, Path(scratch, BUFFER), timeout=timeout)
        timing = (
            isolated(time_runs, program, runs, timing_runs, data, timeout=timeout)
            if timing_runs > 0
            else None
        )
        return write_capture(out, lowered, runs, traced, timing)


def write_capture(
    out: Path, lowered: Lowered, runs: Sequence[CapturedRun], traced: Trace, timing: bytes | None = None
) -> list[Path]:
    contents = {
        RECORD: lowered.record,
        PROGRAM: lowered.program,
        DUMP: traced.dump,
        BUFFER: traced.debug_buffer,
        **({TIMING: timing} if timing else {}),
        **lowered.data,
    }
    return _folder(out).write(contents, to_document(runs, traced.dump))
