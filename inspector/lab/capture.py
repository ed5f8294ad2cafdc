"""Exports, lowers, runs and traces a model on this machine."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from inspector.api.load import load
from inspector.api.run import Run
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, to_document
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.lab.calls import leaves_of
from inspector.lab.host import Trace, time_runs, trace, write_data_file
from inspector.lab.isolation import DEFAULT_TIMEOUT, isolated, start_worker
from inspector.lab.keep_off import check_kept_off
from inspector.lab.lower import Lowered, Lowering, check_graph_names, recorded
from inspector.lab.own_folder import OwnFolder
from inspector.lab.prepare import Prepared, explained, prepare
from inspector.lab.quiet import quietly
from inspector.views.output import write_whole

TIMING_RUNS = 10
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
    timing_runs: int = TIMING_RUNS,
    timeout: float = DEFAULT_TIMEOUT,
) -> Run:
    """Exports, lowers and saves a copy of the model, traces the saved program, and loads all the files.

    model: a module or an exported program, or a mapping of them by method.
    inputs: those of one run, a list of runs, `{method: either}`, or `[(method, inputs), ...]`.
    partitioner: a partitioner, "xnnpack", a list, or either by method.
    quantizer: a PT2E quantizer, "int8" or "int8-dynamic". It sees `calibration`, or else the inputs.
    lower: your own function from the exported program to a program manager with an ETRecord.

    docs/capture.md has the other options.
    """
    lowering = Lowering(partitioner, transform_passes, compile_specs, compile_config, backend_config, lower)
    target = Path(out).expanduser() if out is not None else scratch_folder()
    check_folder(target)
    start_worker()
    with quietly():
        if extra_graphs:
            check_graph_names(extra_graphs)
        prepared = prepare(
            model,
            inputs,
            dynamic_shapes=dynamic_shapes,
            dtype=dtype,
            memory_format=memory_format,
            quantizer=quantizer,
            calibration=calibration,
            run_eagerly=True,
        )
        check_kept_off(partitioner, prepared.programs.values())
        with explained("Lowering"):
            manager = lowering(prepared.programs)
        with explained("Writing the ETRecord"):
            lowered = recorded(manager, prepared.programs, extra_graphs, prepared.float_programs)
    paths = run_and_write(target, lowered, runs_of(prepared, lowered.program), timing_runs, timeout)
    return load(*paths)


def _folder(out: Path) -> OwnFolder:
    return OwnFolder(out, "inputs.pt", "capture")


def check_folder(out: Path) -> None:
    _folder(out).check((RECORD, PROGRAM, DUMP, BUFFER, TIMING))


def scratch_folder() -> Path:
    made = tempfile.mkdtemp(prefix="etinspect-")
    atexit.register(shutil.rmtree, made, ignore_errors=True)
    return Path(made)


def runs_of(prepared: Prepared, program: bytes) -> list[CapturedRun]:
    plans = read_program(open_source(program)).methods
    if lost := [call.method for call in prepared.calls if call.method not in plans]:
        raise InspectorError(
            f"The lowered program has no method {lost[0]!r}. Keep the methods' names in lower=."
        )
    # An input keeps its layout: where the runtime misreads it, it does so in the user's app too.
    return [
        CapturedRun(call.method, tuple(leaves_of(call, prepared.programs[call.method])), outputs)
        for call, outputs in zip(prepared.calls, prepared.eager_outputs, strict=True)
    ]


def run_and_write(
    out: Path,
    lowered: Lowered,
    runs: Sequence[CapturedRun],
    timing_runs: int = TIMING_RUNS,
    timeout: float = DEFAULT_TIMEOUT,
) -> list[Path]:
    """An earlier capture in `out` stays until this one has run."""
    _folder(out).check(lowered.data)
    with tempfile.TemporaryDirectory() as scratch:
        program = write_whole(Path(scratch, PROGRAM), lowered.program)
        data = write_data_file(Path(scratch), lowered.data.values())
        traced = isolated(trace, program, runs, data, timeout=timeout)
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
