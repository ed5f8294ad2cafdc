"""A program that is open on a device. Sizing the debug buffer and repairing a dump are written here, once."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.device.buffer_size import bytes_logged, has_loop
from inspector.device.errors import RunError
from inspector.device.interface import Device, Outputs, ProgramFiles, Trace, partial_dump_beside
from inspector.device.layouts import as_logged, laid_out_for
from inspector.device.size_probe import with_outputs
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, RanOn
from inspector.formats.debug_buffer import needed_length
from inspector.formats.etdump import read_dump
from inspector.formats.program import Plan, read_program
from inspector.formats.repair.edits import without_first_runs
from inspector.formats.repair.layout import Facts, dynamic_values, tracer_cannot_describe
from inspector.formats.repair.rebuild import rebuild_dump
from inspector.formats.repair.salvage import salvage_runs
from inspector.formats.source import open_source
from inspector.replay.conventions import Convention

Content = bytes | memoryview | Path
# With the default number of timed runs, timing stops early after this long. Any other number is kept.
TIMING_RUNS, _TIMING_SECONDS = 10, 2.0
# With that default, runs that take longer than this are timed once, without a warm-up.
_LONGEST_WARMUP_SECONDS = 10.0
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
        # What the latest `trace` logged before its program failed, where the device could save that.
        self.partial_trace: Trace | None = None
        # The machine, threads and warm-up of the latest `time`.
        self.timed_on: RanOn | None = None

    def __enter__(self) -> DeviceSession:
        return self

    def __exit__(self, *_: object) -> None:
        self.device.release()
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
        """Logs every tensor. `announce` is told the size of a debug buffer before memory is taken for it."""
        buffer = Path(tempfile.mkdtemp(dir=self._folder.name), "run.bin")
        buffer.touch()
        self.partial_trace = None
        try:
            if self.device.streams_tensors:
                self._plans_of(runs)
                return self.device.record(self.files, runs, buffer, 0)
            return self._traced_in_memory(runs, buffer, self._buffer_size(runs) + extra_room, announce)
        except RunError:
            with contextlib.suppress(OSError, InspectorError):
                self.partial_trace = _trimmed(Trace(partial_dump_beside(buffer).read_bytes(), buffer, []))
            raise

    def time(
        self,
        runs: Sequence[CapturedRun],
        count: int = TIMING_RUNS,
        warmup: int = 1,
        threads: int | None = None,
    ) -> bytes:
        """A dump with timings alone, of `runs` repeated to `count` executions.

        `warmup` rounds of the runs come first, and are not in the dump. Where the runs cannot be repeated,
        the dump has one cold round. `timed_on` tells which happened.
        """
        rounds, cold = -(-count // len(runs)), None
        if count == TIMING_RUNS:
            cold = self.device.time(self.files, runs, 1, threads)
            seconds = _seconds_of(cold.dump)
            if seconds > _LONGEST_WARMUP_SECONDS:
                return self._after_warmup(cold, 0, runs)
            rounds = max(min(rounds, int(_TIMING_SECONDS / seconds)), 1)
        try:
            return self._after_warmup(
                self.device.time(self.files, runs, warmup + rounds, threads), warmup, runs
            )
        except RunError:
            # A model that advances its own position overflows its cache when the runs are repeated.
            return self._after_warmup(cold or self.device.time(self.files, runs, 1, threads), 0, runs)

    def _after_warmup(self, timed: Trace, warmup: int, runs: Sequence[CapturedRun]) -> bytes:
        self.timed_on = timed.ran_on and replace(timed.ran_on, warmup=warmup)
        return without_first_runs(timed.dump, warmup * len(runs))

    def _traced_in_memory(
        self, runs: Sequence[CapturedRun], buffer: Path, size: int, announce: Callable[[int], None] | None
    ) -> Trace:
        if announce:
            announce(size)
        traced = self._recorded(runs, buffer, size)
        if any(map(tracer_cannot_describe, self._plans_of(runs))):
            traced = replace(traced, dump=self._repaired(traced, runs, buffer))
        return _trimmed(traced)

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
            rehearsal = read_dump(open_source(self.device.time(self.files, runs).dump))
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
        # The method's own outputs stay on the list, since one that is not planned gets its memory that way.
        listed = {
            name: list(dict.fromkeys([*ids, *self.plans[name].outputs])) for name, ids in dynamic.items()
        }
        probe = self._on_disk("probe.pte", with_outputs(open_source(self.files.program), listed))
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


def _trimmed(traced: Trace) -> Trace:
    """The runtime writes the unused tail of its debug buffer too."""
    assert traced.debug_buffer is not None
    length = needed_length(read_dump(open_source(traced.dump)), open_source(traced.debug_buffer))
    os.truncate(traced.debug_buffer, length)
    return traced


def _seconds_of(dump: bytes) -> float:
    """What the executions took, without connecting and loading. The runtime's clock counts nanoseconds."""
    # The event of the whole method is the last to end.
    wholes = [run.profile_events[-1] for run in read_dump(open_source(dump)).runs if run.completed]
    return max(sum(int(each["end"] - each["start"]) for each in wholes), 1) / 1e9
