"""This machine's ExecuTorch runtime, through its Python bindings."""

from __future__ import annotations

import contextlib
import functools
import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from inspector.backends import backend_of
from inspector.device.errors import DeviceError
from inspector.device.generate import generated_inputs
from inspector.device.interface import (
    DEFAULT_TIMEOUT,
    Device,
    Outputs,
    ProgramFiles,
    Trace,
    partial_dump_beside,
)
from inspector.device.isolation import isolated, start_worker
from inspector.device.runner.wheel import installed_release
from inspector.formats.captured_runs import CapturedRun, RanOn
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.replay.conventions import Convention
from inspector.replay.language_ops import MODULES

T = TypeVar("T")
_NO_TRACER = (
    "This build of ExecuTorch has no event tracer, so it cannot trace a run. Its wheels for Windows have "
    "none. Capture on Linux, on macOS or in WSL, or build ExecuTorch with EXECUTORCH_ENABLE_EVENT_TRACER=ON. "
    "Files from a device open here all the same."
)


@dataclass
class Host(Device):
    timeout: float = DEFAULT_TIMEOUT
    name: str = "host"

    @property
    def has_real_timings(self) -> bool:
        return True

    def start(self) -> None:
        start_worker()

    def execute(self, files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]:
        return self.call(_execute, files, runs)

    def record(self, files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path, size: int) -> Trace:
        return self.call(_record, files, runs, buffer, size)

    def time(
        self, files: ProgramFiles, runs: Sequence[CapturedRun], rounds: int = 1, threads: int | None = None
    ) -> Trace:
        return self.call(_time, files, runs, rounds, threads)

    def generate(
        self, files: ProgramFiles, prompt: Sequence[CapturedRun], convention: Convention, count: int
    ) -> list[tuple[Any, ...]]:
        return self.call(_generate, files, prompt, convention, count)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls the function in the worker process, so that a crash of the runtime ends only that."""
        return isolated(function, *arguments, timeout=self.timeout)


def loaded_methods(files: ProgramFiles) -> Callable[[CapturedRun], Outputs]:
    return _executor(_load(files))


_kept_loaded = functools.lru_cache(maxsize=1)(loaded_methods)


def _execute(files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]:
    return list(map((_kept_loaded if files.is_stateless else loaded_methods)(files), runs))


def _generate(files: ProgramFiles, *arguments: Any) -> list[tuple[Any, ...]]:
    return generated_inputs(loaded_methods(files), *arguments)


def _record(files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path, size: int) -> Trace:
    loaded = _load(files, enable_etdump=True, debug_buffer_size=size)
    try:
        outputs = list(map(_executor(loaded, runs), runs))
    except RuntimeError:
        loaded.write_etdump_result_to_file(str(partial_dump_beside(buffer)), str(buffer))
        raise
    return Trace(_dump_of(loaded, buffer), buffer, outputs, _this_machine())


def _time(files: ProgramFiles, runs: Sequence[CapturedRun], rounds: int, threads: int | None) -> Trace:
    with _thread_count(threads):
        loaded = _load(files, enable_etdump=True)
        execute = _executor(loaded, runs)
        for run in [*runs] * rounds:
            execute(run)
        return Trace(_dump_of(loaded), None, [], _this_machine())


def _dump_of(loaded: Any, buffer: Path | None = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump")
        loaded.write_etdump_result_to_file(str(dump), str(buffer or Path(folder, "buffer")))
        if not dump.exists():
            raise DeviceError(_NO_TRACER)
        return dump.read_bytes()


@contextlib.contextmanager
def _thread_count(threads: int | None) -> Iterator[None]:
    from executorch.extension.pybindings import portable_lib as bindings

    before = bindings._threadpool_get_thread_count()
    if threads in (None, before):
        yield
        return
    # A loaded program points to the thread pool that is about to be replaced.
    _kept_loaded.cache_clear()
    bindings._unsafe_reset_threadpool(threads)
    try:
        yield
    finally:
        bindings._unsafe_reset_threadpool(before)


def _this_machine() -> RanOn:
    from executorch.extension.pybindings import portable_lib as bindings

    threads = bindings._threadpool_get_thread_count()
    return RanOn("host", platform.machine(), threads=threads, release=installed_release())


def _load(files: ProgramFiles, **options: Any) -> Any:
    # Importing the runtime prints to the screen, so only a process that runs it does that.
    from executorch.runtime import Runtime

    plans = read_program(open_source(files.program)).methods.values()
    if any(each.name.startswith("llama::") for plan in plans for each in plan.instructions):
        import_module(MODULES["llama"])
    for name in {each.name for plan in plans for each in plan.instructions if each.kind == "delegate"}:
        backend = backend_of(name)
        backend.set_up_runtime()
        if backend.names and name not in Runtime.get().backend_registry.registered_backend_names:
            raise DeviceError(
                f"This machine's runtime has no {name}. Pass --no-run, or run=False in Python, to write the "
                "files for a device; or name a device or a runner that has it."
            )
    return Runtime.get().load_program(files.program, data_path=files.data, **options)


def _executor(loaded: Any, runs: Sequence[CapturedRun] = ()) -> Callable[[CapturedRun], list[Any]]:
    method = functools.cache(loaded.load_method)
    # Loading between two runs would show in their timings.
    for run in runs:
        method(run.method)
    # A method may write to its inputs.
    return lambda run: list(
        method(run.method).execute([v.clone() if hasattr(v, "clone") else v for v in run.inputs])
    )
