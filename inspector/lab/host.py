"""Runs a program on this machine's ExecuTorch runtime, with the event tracer on."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from executorch.runtime import Runtime

from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import needed_length
from inspector.formats.etdump import read_dump
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.lab.buffer_size import bytes_logged, has_loop


@dataclass(frozen=True)
class Trace:
    dump: bytes
    debug_buffer: bytes
    outputs: list[list[Any]]


def trace(program: bytes, runs: Sequence[CapturedRun]) -> Trace:
    plans = read_program(open_source(program)).methods
    size = sum(bytes_logged(plans[run.method], range(len(plans[run.method].instructions))) for run in runs)
    if any(has_loop(plans[run.method]) for run in runs):
        # Only running tells how often a loop repeats.
        rehearsal = read_dump(open_source(execute(program, runs, 0).dump)).runs
        size += sum(
            bytes_logged(plans[r.method], b.instruction_trace()) for r, b in zip(runs, rehearsal, strict=True)
        )
    traced = execute(program, runs, size)
    used = needed_length(read_dump(open_source(traced.dump)), open_source(traced.debug_buffer))
    return Trace(traced.dump, traced.debug_buffer[:used], traced.outputs)


def execute(program: bytes, runs: Sequence[CapturedRun], debug_buffer_size: int) -> Trace:
    loaded = Runtime.get().load_program(program, enable_etdump=True, debug_buffer_size=debug_buffer_size)
    methods = {name: loaded.load_method(name) for name in dict.fromkeys(run.method for run in runs)}
    # A method may write to its inputs.
    outputs = [
        methods[run.method].execute([each.clone() if hasattr(each, "clone") else each for each in run.inputs])
        for run in runs
    ]
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "dump"), Path(folder, "buffer")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        return Trace(dump.read_bytes(), buffer.read_bytes() if buffer.exists() else b"", outputs)
