"""This machine's ExecuTorch runtime, through its Python bindings."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from inspector.backends import backend_of
from inspector.device.errors import DeviceError
from inspector.device.generate import generated_inputs
from inspector.device.interface import DEFAULT_TIMEOUT, Device, Outputs, ProgramFiles, Trace
from inspector.device.isolation import isolated, start_worker
from inspector.formats.captured_runs import CapturedRun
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

    def start(self) -> None:
        start_worker()

    def execute(self, files: ProgramFiles, runs: Sequence[CapturedRun]) -> list[Outputs]:
        return self.call(_execute, files, runs)

    def record(
        self, files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path | None = None, size: int = 0
    ) -> Trace:
        return self.call(_record, files, runs, buffer, size)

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


def _record(files: ProgramFiles, runs: Sequence[CapturedRun], buffer: Path | None, size: int) -> Trace:
    loaded = _load(files, enable_etdump=True, debug_buffer_size=size)
    outputs = list(map(_executor(loaded, runs), runs))
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump")
        loaded.write_etdump_result_to_file(str(dump), str(buffer or Path(folder, "buffer")))
        if not dump.exists():
            raise DeviceError(_NO_TRACER)
        return Trace(dump.read_bytes(), buffer, outputs)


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
                "files for a device; or give a runner."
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
