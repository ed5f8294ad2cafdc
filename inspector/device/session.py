"""A program that is open on a device. Sizing the debug buffer and repairing a dump are written here, once."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.device.buffer_size import bytes_logged, has_loop
from inspector.device.errors import RunError
from inspector.device.interface import Device, Outputs, ProgramFiles, Trace
from inspector.device.layouts import as_logged, laid_out_for
from inspector.device.size_probe import with_outputs
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.debug_buffer import needed_length
from inspector.formats.etdump import read_dump
from inspector.formats.program import Plan, read_program
from inspector.formats.repair.layout import Facts, dynamic_values, tracer_cannot_describe
from inspector.formats.repair.rebuild import rebuild_dump
from inspector.formats.repair.salvage import salvage_runs
from inspector.formats.source import open_source
from inspector.replay.conventions import Convention

Content = bytes | memoryview | Path
# With the default number of timed runs, timing stops early after this long. Any other number is kept.
TIMING_RUNS, _TIMING_SECONDS = 10, 2.0
# Up to this size, a debug buffer is sized for the largest inputs that the program takes.
_GENEROUS_BYTES = 2**27
_RETRIES, _GROWTH, _LEAST_RETRY_BYTES = 3, 4, 2**24


class DeviceSession:
    """Each method starts from the program's initial buffers, and carries them through its list of runs.

    A session's files are removed when its `with` block ends, or with the object.
    """

    def __init__(
        self, device: Device, program: Content, data: Collection[Content] = (), *, is_stateless: bool = False
    ) -> None:
        if len(data) > 1:
            raise InspectorError(
                "A runner takes one .ptd, and the program has several. Give all weights one tag."
            )
        self.device, self.plans = device, read_program(open_source(program)).methods
        self._folder = tempfile.TemporaryDirectory(prefix="etinspect-", ignore_cleanup_errors=True)
        weights = [self._on_disk("model.ptd", each) for each in data]
        self.files = ProgramFiles(
            self._on_disk("model.pte", program), next(iter(weights), None), is_stateless
        )

    def __enter__(self) -> DeviceSession:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def run(
        self, runs: Sequence[CapturedRun], *, keep_layout: bool = False, with_mutated_inputs: bool = False
    ) -> list[Outputs]:
        """The model's outputs for each run. Inputs get the layout that the program expects, unless kept."""
        plans = self._plans_of(runs)
        if not keep_layout:
            runs = [CapturedRun(p.name, laid_out_for(p, r.inputs)) for p, r in zip(plans, runs, strict=True)]
        results = self.device.execute(self.files, runs)
        if with_mutated_inputs:
            return results
        # A user's runner may already have left the mutated inputs out.
        return [
            each[plan.mutated_input_count :] if len(each) == len(plan.outputs) else each
            for plan, each in zip(plans, results, strict=True)
        ]

    def generate(
        self, prompt: Sequence[CapturedRun], convention: Convention, count: int
    ) -> list[CapturedRun]:
        steps = self.device.generate(self.files, prompt, convention, count)
        return [CapturedRun(prompt[-1].method, each) for each in steps]

    def trace(
        self, runs: Sequence[CapturedRun], extra_room: int = 0, announce: Callable[[int], None] | None = None
    ) -> Trace:
        """Logs every tensor. `announce` is told the size of the debug buffer before the runs begin."""
        size, plans = self._buffer_size(runs) + extra_room, self._plans_of(runs)
        if announce:
            announce(size)
        buffer = Path(tempfile.mkdtemp(dir=self._folder.name), "run.bin")
        buffer.touch()
        traced = self._recorded(runs, buffer, size)
        if any(map(tracer_cannot_describe, plans)):
            traced = replace(traced, dump=self._repaired(traced, runs, buffer))
        # The runtime writes the unused tail too.
        os.truncate(buffer, needed_length(read_dump(open_source(traced.dump)), open_source(buffer)))
        return traced

    def time(self, runs: Sequence[CapturedRun], count: int = TIMING_RUNS) -> bytes:
        """A dump with timings alone, of `runs` repeated to `count` executions."""
        start = time.perf_counter()
        once = self.device.record(self.files, runs).dump
        repeats = -(-count // len(runs))
        if count == TIMING_RUNS:
            repeats = min(repeats, int(_TIMING_SECONDS / (time.perf_counter() - start)))
        try:
            return self.device.record(self.files, [*runs] * repeats).dump if repeats > 1 else once
        except RunError:
            # A model that advances its own position overflows its cache when the runs are repeated.
            return once

    def _on_disk(self, name: str, content: Content) -> Path:
        if isinstance(content, Path):
            return content
        path = Path(self._folder.name, name)
        path.write_bytes(content)
        return path

    def _plans_of(self, runs: Sequence[CapturedRun]) -> list[Plan]:
        if lost := [run.method for run in runs if run.method not in self.plans]:
            raise InspectorError(f"The program has no method {lost[0]!r}. It has: {', '.join(self.plans)}.")
        return [self.plans[run.method] for run in runs]

    def _recorded(self, runs: Sequence[CapturedRun], buffer: Path, size: int) -> Trace:
        """A backend may log more than the graph holds, and then the runtime aborts for lack of room."""
        for _ in range(_RETRIES):
            try:
                return self.device.record(self.files, runs, buffer, size)
            except RunError as error:
                if not error.is_out_of_room:
                    raise
            size = max(size * _GROWTH, _LEAST_RETRY_BYTES)
        return self.device.record(self.files, runs, buffer, size)

    def _buffer_size(self, runs: Sequence[CapturedRun]) -> int:
        plans = self._plans_of(runs)
        size = sum(bytes_logged(plan, range(len(plan.instructions))) for plan in plans)
        if any(map(has_loop, plans)):
            # Only running tells how often a loop repeats.
            rehearsal = read_dump(open_source(self.device.record(self.files, runs).dump))
            traces = zip(plans, (block.instruction_trace() for block in rehearsal.runs), strict=True)
            return size + sum(bytes_logged(plan, each) for plan, each in traces if has_loop(plan))
        has_jumps = any(each.kind == "jump" for plan in plans for each in plan.instructions)
        if size > _GENEROUS_BYTES and not has_jumps:
            # A step of one token needs a small part of what the plan reserves for the longest prompt.
            sized = zip(plans, self._dynamic_sizes(runs), strict=True)
            return sum(bytes_logged(plan, range(len(plan.instructions)), each) for plan, each in sized)
        return size

    def _dynamic_sizes(self, runs: Sequence[CapturedRun]) -> list[dict[int, tuple[int, ...]]]:
        """For each run, the sizes of its dynamic tensors by value id."""
        dynamic = {name: dynamic_values(self.plans[name]) for name in {run.method for run in runs}}
        if not any(dynamic.values()):
            return [{} for _ in runs]
        probe = self._on_disk("probe.pte", with_outputs(open_source(self.files.program), dynamic))
        results = self.device.execute(ProgramFiles(probe, self.files.data), runs)
        return [
            {index: tuple(each.shape) for index, each in zip(dynamic[run.method], outputs, strict=False)}
            for run, outputs in zip(runs, results, strict=True)
        ]

    def _repaired(self, traced: Trace, runs: Sequence[CapturedRun], buffer: Path) -> bytes:
        def logged(plan: Plan, outputs: Outputs) -> dict[int, Any]:
            return {i: as_logged(each, plan.values[i]) for i, each in zip(plan.outputs, outputs, strict=True)}

        by_run = zip(self._plans_of(runs), self._dynamic_sizes(runs), traced.outputs, strict=True)
        facts = [Facts(plan, sizes, logged(plan, outputs)) for plan, sizes, outputs in by_run]
        salvaged = salvage_runs(open_source(traced.dump))
        if dump := rebuild_dump(salvaged, lambda run: facts[run : run + 1], open_source(buffer)):
            return dump
        raise InspectorError(
            "The model has a dtype that ExecuTorch's tracer cannot describe, such as float16, and the debug "
            "buffer does not hold its tensors where the program says. Capture it in float32."
        )
