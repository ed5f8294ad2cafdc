"""A device on which our C++ runner runs the program, whichever transport reaches it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from inspector.device.errors import DeviceError, RunError
from inspector.device.generate import generated_inputs
from inspector.device.interface import (
    DEFAULT_TIMEOUT,
    Device,
    Outputs,
    ProgramFiles,
    Trace,
    partial_dump_beside,
)
from inspector.device.runner.build import RunnerFiles, built_runner, not_in_wheel, users_runner
from inspector.device.runner.process import RunnerOptions, RunnerProcess
from inspector.device.runner.toolchain import missing_tools
from inspector.device.runner.wheel import ARCHITECTURES
from inspector.device.transports.interface import Platform, Transport
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun, RanOn
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.replay.conventions import Convention


@dataclass
class RunnerDevice(Device):
    """`executable` is a runner that the user built. Without one, we build ours."""

    transport: Transport
    timeout: float = DEFAULT_TIMEOUT
    executable: Path | None = None
    streams_tensors = True

    def __post_init__(self) -> None:
        self.name = self.transport.name
        self._kept = _KeptProcess()

    @property
    def has_real_timings(self) -> bool:
        return not self._platform.is_emulated

    def start(self) -> None:
        # A missing tool should show at once, and not after minutes of lowering.
        _ = self._runner

    def release(self) -> None:
        self._kept.close()

    def execute(self, files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]:
        if not files.is_stateless:
            with self._started(files, RunnerOptions(self.timeout)) as process:
                return process.run(runs)
        kept = self._kept
        with kept.lock:
            if kept.process is None or kept.process.has_ended or kept.files != files:
                kept.close()
                kept.process, kept.files = self._started(files, RunnerOptions(self.timeout)), files
            return kept.process.run(runs)

    def record(self, files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path, size: int) -> Trace:
        options = RunnerOptions(self.timeout, "tensors")
        try:
            with buffer.open("wb") as file, self._started(files, options, file) as process:
                try:
                    outputs = process.run(runs)
                    process.finish()
                except RunError:
                    # A crash inside the tracer leaves a dump that cannot be read.
                    with contextlib.suppress(InspectorError):
                        partial_dump_beside(buffer).write_bytes(process.dump)
                    raise
        except OSError as error:
            raise DeviceError(
                f"The tensors cannot be written to {buffer}: {error.strerror}. Make room, or set TMPDIR."
            ) from None
        return Trace(process.dump, buffer, outputs, self._ran_on(process))

    def time(
        self, files: ProgramFiles, runs: Sequence[CapturedRun], rounds: int = 1, threads: int | None = None
    ) -> Trace:
        with self._started(files, RunnerOptions(self.timeout, "timings", threads)) as process:
            process.run(runs, rounds, with_outputs=False)
            process.finish()
        return Trace(process.dump, None, [], self._ran_on(process))

    def generate(
        self, files: ProgramFiles, prompt: Sequence[CapturedRun], convention: Convention, count: int
    ) -> list[tuple[Any, ...]]:
        with self._started(files, RunnerOptions(self.timeout)) as process:
            return generated_inputs(lambda run: process.run([run])[0], prompt, convention, count)

    @cached_property
    def _platform(self) -> Platform:
        try:
            return self.transport.platform()
        except DeviceError:
            self._require(self.transport.missing_tools())
            raise

    @cached_property
    def _runner(self) -> RunnerFiles:
        architecture, missing = self._platform.architecture, self.transport.missing_tools()
        if self.executable:
            self._require(missing)
            return users_runner(self.executable)
        if architecture not in ARCHITECTURES:
            raise not_in_wheel(self.name, f"runtime for the {architecture} CPU")
        self._require([*missing, *missing_tools(architecture, self._platform.has_glibc)])
        return built_runner(architecture)

    def _require(self, missing: Sequence[str]) -> None:
        if missing:
            raise DeviceError("\n  ".join([f"To run on {self.name}, this machine needs:", *missing]))

    def _started(
        self, files: ProgramFiles, options: RunnerOptions, buffer: IO[bytes] | None = None
    ) -> RunnerProcess:
        plans = read_program(open_source(files.program)).methods.values()
        needed = {each.name for plan in plans for each in plan.instructions if each.kind == "delegate"}
        process = RunnerProcess(self.transport, self._runner, files, options, buffer)
        # The user's own runner stands for their app: a backend that it lacks is a fault of that build.
        if not self.executable and (lacking := sorted(needed - set(process.greeting.backends))):
            process.close()
            raise not_in_wheel(self.name, lacking[0])
        return process

    def _ran_on(self, process: RunnerProcess) -> RanOn:
        greeting, is_emulated = process.greeting, self._platform.is_emulated
        return RanOn(
            self.name,
            greeting.architecture,
            greeting.features,
            greeting.threads,
            self._runner.release,
            is_emulated,
            # qemu's own memory would count too.
            None if self.transport.launcher else process.peak_bytes,
        )


class _KeptProcess:
    """A runner whose program keeps no state, so that a sweep connects and loads it once."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.process: RunnerProcess | None = None
        self.files: ProgramFiles | None = None

    def close(self) -> None:
        with self.lock:
            if self.process:
                self.process.close()
            self.process = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker in another process starts a runner of its own.
        return _KeptProcess, ()
