"""The files that make up a runner: ours, built on first use, or one that the user built."""

from __future__ import annotations

import hashlib
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inspector.backends import known_backends
from inspector.device.errors import DeviceError
from inspector.device.runner.cache import cached_folder
from inspector.device.runner.steps import run_step
from inspector.device.runner.toolchain import LOADERS, compiler_for, system_libraries
from inspector.device.runner.wheel import installed_release, runtime_folder

SOURCE = Path(__file__).parent / "source"
_EXECUTABLE = "etinspect_runner"
_FLAGS = (
    *("-std=c++17", "-O2", "-w", "-s", "-pthread", "-DNDEBUG"),
    *("-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED"),
    # Kernels and backends register when their library loads, and nothing else refers to them.
    "-Wl,--no-as-needed",
)


@dataclass(frozen=True)
class RunnerFiles:
    """An executable, and the libraries in its folder."""

    executable: Path
    # glibc's loader, where the libraries include glibc.
    loader: str | None = None
    # The release of ExecuTorch. It is unknown for the user's own runner.
    release: str | None = None

    @property
    def files(self) -> list[Path]:
        libraries = (each for each in self.executable.parent.glob("*.so*") if each.is_file())
        return sorted({self.executable, *libraries})

    def command(self, folder: str, launcher: Sequence[str] = ()) -> str:
        """Shell text that starts the runner, once its files are in `folder`. Its arguments may follow."""
        # A search path cannot hold every folder's name, since colons and semicolons divide it.
        enter, executable = f"cd {shlex.quote(folder)} &&", f"./{self.executable.name}"
        if self.loader:
            return f"{enter} {shlex.join([*launcher, f'./{self.loader}', '--library-path', '.', executable])}"
        search_path = 'LD_LIBRARY_PATH=".${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
        return f"{enter} {search_path} {shlex.join([*launcher, executable])}"


def not_in_wheel(device: str, lacking: str) -> DeviceError:
    return DeviceError(
        f"ExecuTorch's wheels have no {lacking} on {device}. Build the runner against your own ExecuTorch, "
        f"as docs/devices.md shows, and name it: {device}?runner=PATH."
    )


def users_runner(path: Path) -> RunnerFiles:
    if not path.is_file():
        raise DeviceError(f"The runner {path} is not a file. Name the executable that CMake built.")
    return RunnerFiles(path.absolute())


def built_runner(architecture: str) -> RunnerFiles:
    """It carries its own glibc where we have one, and then needs none on the device, as on Android."""
    compiler, system = compiler_for(architecture), system_libraries(architecture)
    assert compiler is not None, "`missing_tools` is asked first"
    sources = [each.read_bytes() for each in sorted(SOURCE.iterdir())]
    recipe = hashlib.sha256(repr((sources, _FLAGS, compiler, system)).encode()).hexdigest()[:12]
    name = f"runner-{installed_release()}-{architecture}-{recipe}"
    folder = cached_folder(name, partial(_build, architecture, compiler, system))
    return RunnerFiles(folder / _EXECUTABLE, LOADERS[architecture] if system else None, installed_release())


def _build(architecture: str, compiler: Sequence[str], system: Sequence[Path], folder: Path) -> None:
    runtime = runtime_folder(architecture)
    libraries = _libraries_in(runtime / "lib")
    includes = (runtime / "include", runtime / "include/executorch/runtime/core/portable_type/c10")
    flags = [*_FLAGS, *(f"-I{each}" for each in includes), f"-L{runtime / 'lib'}"]
    linked = [f"-l{each.stem.removeprefix('lib')}" for each in libraries]
    run_step(
        f"Building the runner for {architecture}. This happens once.",
        [*compiler, *flags, SOURCE / "runner.cpp", *linked, "-o", folder / _EXECUTABLE],
        f"The runner does not build against ExecuTorch {installed_release()} with {shlex.join(compiler)}. "
        "It needs C++17, and glibc 2.28 or newer.",
    )
    for library in (*libraries, *system):
        shutil.copy(library, folder / library.name)


def _libraries_in(folder: Path) -> list[Path]:
    """A wheel also has backends such as CUDA's, which do not load without their vendor's libraries."""
    backends = (f"_backend_{each.name}" for each in known_backends() if each.runs_on_desktop)
    parts = ("", "_etdump", "_threadpool", "_kernels_optimized", "_kernels_quantized", *backends)
    return [path for part in parts if (path := folder / f"libexecutorch{part}.so").is_file()]
