"""Runs a program on this machine's ExecuTorch runtime, with the event tracer on.

These functions run in the calling process. Call them through `isolation.isolated` to survive a crash.
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import needed_length
from inspector.formats.etdump import read_dump
from inspector.formats.program import Plan, PlannedTensor, read_program
from inspector.formats.repair.layout import Facts, dynamic_values, tracer_cannot_describe
from inspector.formats.repair.rebuild import rebuild_dump
from inspector.formats.repair.salvage import salvage_runs
from inspector.formats.source import Source, open_source
from inspector.lab.buffer_size import bytes_logged, has_loop
from inspector.lab.size_probe import with_outputs

_TIMING_SECONDS = 2.0
_NO_TRACER = (
    "This build of ExecuTorch has no event tracer, so it cannot trace a run. Its wheels for Windows have "
    "none. Capture on Linux, on macOS or in WSL, or build ExecuTorch with EXECUTORCH_ENABLE_EVENT_TRACER=ON. "
    "Files from a device open here all the same."
)


@dataclass(frozen=True)
class Trace:
    dump: bytes
    debug_buffer: bytes
    outputs: list[list[Any]]


def trace(program: bytes | Path, runs: Sequence[CapturedRun], data: Path | None = None) -> Trace:
    """`data` is the `.ptd` of a program whose weights live outside it."""
    source = open_source(program)
    plans = read_program(source).methods
    used = [plans[run.method] for run in runs]
    size = sum(bytes_logged(plan, range(len(plan.instructions))) for plan in used)
    if any(map(has_loop, used)):
        # Only running tells how often a loop repeats.
        rehearsal = read_dump(open_source(execute(program, runs, 0, data).dump))
        size += sum(
            bytes_logged(plan, block.instruction_trace())
            for plan, block in zip(used, rehearsal.runs, strict=True)
            if has_loop(plan)
        )
    traced = execute(program, runs, size, data)
    dump = (
        _repaired(traced, source, used, runs, data) if any(map(tracer_cannot_describe, used)) else traced.dump
    )
    length = needed_length(read_dump(open_source(dump)), open_source(traced.debug_buffer))
    return Trace(dump, traced.debug_buffer[:length], traced.outputs)


def _repaired(
    traced: Trace, program: Source, plans: Sequence[Plan], runs: Sequence[CapturedRun], data: Path | None
) -> bytes:
    dynamic = {plan.name: dynamic_values(plan) for plan in plans}
    probed = (
        run_program(with_outputs(program, dynamic), runs, data) if any(dynamic.values()) else traced.outputs
    )
    facts = [
        Facts(
            plan,
            {index: tuple(each.shape) for index, each in zip(dynamic[plan.name], values, strict=False)},
            {
                index: _as_logged(each, plan.values[index])
                for index, each in zip(plan.outputs, outputs, strict=True)
            },
        )
        for plan, values, outputs in zip(plans, probed, traced.outputs, strict=True)
    ]
    salvaged, buffer = salvage_runs(open_source(traced.dump)), open_source(traced.debug_buffer)
    if dump := rebuild_dump(salvaged, lambda run: facts[run : run + 1], buffer):
        return dump
    raise InspectorError(
        "The model has a dtype that ExecuTorch's tracer cannot describe, such as float16, and the debug "
        "buffer does not hold its tensors where the program says. Capture it in float32."
    )


def _as_logged(output: Any, planned: Any) -> Any:
    if not isinstance(planned, PlannedTensor):
        return output
    return output.permute(planned.dim_order).contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def time_runs(program: Path, runs: Sequence[CapturedRun], count: int, data: Path | None = None) -> bytes:
    """A dump with timings alone, of `runs` repeated to `count` executions, or fewer for a slow model."""
    start = time.perf_counter()
    once = execute(program, runs, 0, data).dump
    repeats = min(-(-count // len(runs)), int(_TIMING_SECONDS / (time.perf_counter() - start)))
    try:
        return execute(program, [*runs] * repeats, 0, data).dump if repeats > 1 else once
    except RuntimeError:
        # A model that advances its own position overflows its cache when the runs are repeated.
        return once


def run_program(
    program: bytes | Path, runs: Sequence[CapturedRun], data: Path | None = None
) -> list[list[Any]]:
    return _run(_load(program, data), runs)


def execute(
    program: bytes | Path, runs: Sequence[CapturedRun], debug_buffer_size: int, data: Path | None = None
) -> Trace:
    loaded = _load(program, data, enable_etdump=True, debug_buffer_size=debug_buffer_size)
    outputs = _run(loaded, runs)
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "dump"), Path(folder, "buffer")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        if not dump.exists():
            raise InspectorError(_NO_TRACER)
        return Trace(dump.read_bytes(), buffer.read_bytes() if buffer.exists() else b"", outputs)


def laid_out(plan: Plan, ids: Sequence[int], values: Sequence[Any]) -> tuple[Any, ...]:
    """Copies in the dim order that the plan has for these values: the runtime ignores strides."""

    def copy(value: Any, planned: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        fits = isinstance(planned, PlannedTensor) and len(planned.dim_order) == value.dim()
        order = planned.dim_order if fits else range(value.dim())
        return torch.empty_permuted(value.shape, tuple(order), dtype=value.dtype).copy_(value.detach())

    planned = dict(enumerate(plan.values[index] for index in ids))
    return tuple(copy(value, planned.get(position)) for position, value in enumerate(values))


def laid_out_for(plan: Plan, inputs: Sequence[Any]) -> tuple[Any, ...]:
    return laid_out(plan, plan.inputs, inputs)


def write_data_file(folder: Path, contents: Collection[bytes | memoryview]) -> Path | None:
    """Writes a program's `.ptd`, if it has one, where the runtime can load it."""
    if len(contents) > 1:
        raise InspectorError(
            "A runner takes one .ptd, and the program has several. Give all weights one tag."
        )
    for content in contents:
        (folder / "model.ptd").write_bytes(content)
    return folder / "model.ptd" if contents else None


def _load(program: bytes | Path, data: Path | None, **options: Any) -> Any:
    # Importing the runtime prints to the screen, so only a process that runs it does that.
    from executorch.runtime import Runtime

    return Runtime.get().load_program(program, data_path=data, **options)


def _run(loaded: Any, runs: Sequence[CapturedRun]) -> list[list[Any]]:
    methods = {name: loaded.load_method(name) for name in dict.fromkeys(run.method for run in runs)}
    # A method may write to its inputs.
    return [
        list(methods[run.method].execute([v.clone() if hasattr(v, "clone") else v for v in run.inputs]))
        for run in runs
    ]
