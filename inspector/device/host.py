"""Runs a program on this machine's ExecuTorch runtime, with the event tracer on.

These functions run in the calling process. Call them through `isolation.isolated` to survive a crash.
"""

from __future__ import annotations

import functools
import os
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from inspector.backends import backend_of
from inspector.device.buffer_size import bytes_logged, has_loop
from inspector.device.size_probe import with_outputs
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import needed_length
from inspector.formats.etdump import read_dump
from inspector.formats.program import Plan, PlannedTensor, read_program
from inspector.formats.repair.layout import Facts, dynamic_values, tracer_cannot_describe
from inspector.formats.repair.rebuild import rebuild_dump
from inspector.formats.repair.salvage import salvage_runs
from inspector.formats.source import Source, open_source
from inspector.replay.language_ops import MODULES

# The default number of runs gives way to this time. Any other number is kept.
TIMING_RUNS, _TIMING_SECONDS = 10, 2.0
# Up to this size, a debug buffer is sized for the largest inputs that the program takes.
_GENEROUS_BYTES = 2**27
_NO_TRACER = (
    "This build of ExecuTorch has no event tracer, so it cannot trace a run. Its wheels for Windows have "
    "none. Capture on Linux, on macOS or in WSL, or build ExecuTorch with EXECUTORCH_ENABLE_EVENT_TRACER=ON. "
    "Files from a device open here all the same."
)


@dataclass(frozen=True)
class Trace:
    dump: bytes
    debug_buffer: bytes | Path
    outputs: list[list[Any]]


def buffer_size(program: bytes | Path, runs: Sequence[CapturedRun], data: Path | None = None) -> int:
    """How large a debug buffer these runs need."""
    source = open_source(program)
    plans = read_program(source).methods
    used = [plans[run.method] for run in runs]
    size = sum(bytes_logged(plan, range(len(plan.instructions))) for plan in used)
    if any(map(has_loop, used)):
        # Only running tells how often a loop repeats.
        rehearsal = read_dump(open_source(execute(program, runs, 0, data).dump))
        traces = (block.instruction_trace() for block in rehearsal.runs)
        return size + sum(
            bytes_logged(plan, each) for plan, each in zip(used, traces, strict=True) if has_loop(plan)
        )
    if size > _GENEROUS_BYTES and not any(each.kind == "jump" for plan in used for each in plan.instructions):
        # A step of one token needs a small part of what the plan reserves for the longest prompt.
        sizes = _dynamic_sizes(source, used, runs, data)
        return sum(
            bytes_logged(plan, range(len(plan.instructions)), each)
            for plan, each in zip(used, sizes, strict=True)
        )
    return size


def _dynamic_sizes(
    program: Source, plans: Sequence[Plan], runs: Sequence[CapturedRun], data: Path | None
) -> list[dict[int, tuple[int, ...]]]:
    """For each run, by value."""
    dynamic = {plan.name: dynamic_values(plan) for plan in {each.name: each for each in plans}.values()}
    if not any(dynamic.values()):
        return [{} for _ in runs]
    probe = loaded_methods(with_outputs(program, dynamic), data)
    return [
        {index: tuple(each.shape) for index, each in zip(dynamic[run.method], probe(run), strict=False)}
        for run in runs
    ]


def trace(
    program: bytes | Path,
    runs: Sequence[CapturedRun],
    data: Path | None = None,
    size: int | None = None,
    buffer: Path | None = None,
) -> Trace:
    """`data` is the `.ptd` of a program whose weights live outside it. `buffer` is where to leave that."""
    source = open_source(program)
    plans = read_program(source).methods
    used = [plans[run.method] for run in runs]
    traced = execute(program, runs, size or buffer_size(program, runs, data), data, buffer)
    dump = (
        _repaired(traced, source, used, runs, data) if any(map(tracer_cannot_describe, used)) else traced.dump
    )
    # The runtime writes the unused tail too.
    length = needed_length(read_dump(open_source(dump)), open_source(traced.debug_buffer))
    if isinstance(traced.debug_buffer, bytes):
        return Trace(dump, traced.debug_buffer[:length], traced.outputs)
    os.truncate(traced.debug_buffer, length)
    return Trace(dump, traced.debug_buffer, [])


def _repaired(
    traced: Trace, program: Source, plans: Sequence[Plan], runs: Sequence[CapturedRun], data: Path | None
) -> bytes:
    all_sizes = _dynamic_sizes(program, plans, runs, data)
    facts = [
        Facts(
            plan,
            sizes,
            {
                index: _as_logged(each, plan.values[index])
                for index, each in zip(plan.outputs, outputs, strict=True)
            },
        )
        for plan, sizes, outputs in zip(plans, all_sizes, traced.outputs, strict=True)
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
    """A dump with timings alone, of `runs` repeated to `count` executions."""
    start = time.perf_counter()
    once = execute(program, runs, 0, data).dump
    repeats = -(-count // len(runs))
    if count == TIMING_RUNS:
        repeats = min(repeats, int(_TIMING_SECONDS / (time.perf_counter() - start)))
    try:
        return execute(program, [*runs] * repeats, 0, data).dump if repeats > 1 else once
    except RuntimeError:
        # A model that advances its own position overflows its cache when the runs are repeated.
        return once


def run_program(
    program: bytes | Path, runs: Sequence[CapturedRun], data: Path | None = None
) -> list[list[Any]]:
    return list(map(loaded_methods(program, data), runs))


def loaded_methods(program: bytes | Path, data: Path | None) -> Callable[[CapturedRun], list[Any]]:
    return _executor(_load(program, data))


def execute(
    program: bytes | Path,
    runs: Sequence[CapturedRun],
    debug_buffer_size: int,
    data: Path | None = None,
    keep: Path | None = None,
) -> Trace:
    loaded = _load(program, data, enable_etdump=True, debug_buffer_size=debug_buffer_size)
    outputs = list(map(_executor(loaded, runs), runs))
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "dump"), keep or Path(folder, "buffer")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        if not dump.exists():
            raise InspectorError(_NO_TRACER)
        return Trace(dump.read_bytes(), b"" if not buffer.exists() else keep or buffer.read_bytes(), outputs)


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


def raw_input_files(inputs: Sequence[Any]) -> dict[str, bytes]:
    """Each dense tensor's bytes as they lie in memory, by file name."""
    return {
        f"input_{index}.bin": each.as_strided([each.numel()], [1]).view(torch.uint8).numpy().tobytes()
        for index, each in enumerate(inputs)
        if isinstance(each, torch.Tensor)
    }


def write_data_file(folder: Path, contents: Collection[bytes | memoryview | Path]) -> Path | None:
    """Writes a program's `.ptd`, if it has one, where the runtime can load it."""
    if len(contents) > 1:
        raise InspectorError(
            "A runner takes one .ptd, and the program has several. Give all weights one tag."
        )
    for content in contents:
        (folder / "model.ptd").write_bytes(open_source(content).data)
    return folder / "model.ptd" if contents else None


def _load(program: bytes | Path, data: Path | None, **options: Any) -> Any:
    # Importing the runtime prints to the screen, so only a process that runs it does that.
    from executorch.runtime import Runtime

    plans = read_program(open_source(program)).methods.values()
    if any(each.name.startswith("llama::") for plan in plans for each in plan.instructions):
        import_module(MODULES["llama"])
    for name in {each.name for plan in plans for each in plan.instructions if each.kind == "delegate"}:
        backend = backend_of(name)
        backend.set_up_runtime()
        if backend.names and name not in Runtime.get().backend_registry.registered_backend_names:
            raise InspectorError(
                f"This machine's runtime has no {name}. Pass --no-run, or run=False in Python, to write the "
                "files for a device; or give a runner."
            )
    return Runtime.get().load_program(program, data_path=data, **options)


def _executor(loaded: Any, runs: Sequence[CapturedRun] = ()) -> Callable[[CapturedRun], list[Any]]:
    method = functools.cache(loaded.load_method)
    # Loading between two runs would show in their timings.
    for run in runs:
        method(run.method)
    # A method may write to its inputs.
    return lambda run: list(
        method(run.method).execute([v.clone() if hasattr(v, "clone") else v for v in run.inputs])
    )
