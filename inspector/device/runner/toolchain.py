"""Finds a compiler for a device's architecture, and the system libraries that ExecuTorch needs there."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from inspector.device.runner.wheel import GLIBC

LOADERS = {"aarch64": "ld-linux-aarch64.so.1", "x86_64": "ld-linux-x86-64.so.2"}
_LIBRARIES = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libstdc++.so.6", "libgcc_s.so.1")
_DEBIAN_NAMES = {"aarch64": "arm64", "x86_64": "amd64"}


def _gcc(architecture: str) -> str | None:
    names = (f"{architecture}-{vendor}linux-gnu-g++" for vendor in ("", "none-", "unknown-"))
    return next(filter(None, map(shutil.which, names)), None)


def compiler_for(architecture: str) -> list[str] | None:
    """The first words of a command that compiles C++."""
    if gcc := _gcc(architecture):
        return [gcc]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "c++", "-target", f"{architecture}-linux-gnu.{GLIBC}"]
    return None


def system_libraries(architecture: str) -> list[Path]:
    """glibc with its loader first, and the C++ library. Empty unless this machine has all of them."""
    folders = [Path(f"/usr/{architecture}-linux-gnu/lib"), Path(f"/usr/lib/{architecture}-linux-gnu")]
    if prefix := os.environ.get("QEMU_LD_PREFIX"):
        folders += [Path(prefix, each) for each in ("lib", "lib64", "usr/lib", "usr/lib64")]
    gcc = _gcc(architecture)

    def found(name: str) -> Path | None:
        # What a compiler links against is new enough for what it builds.
        own = (
            [Path(subprocess.check_output([gcc, f"-print-file-name={name}"], text=True).strip())]
            if gcc
            else []
        )
        candidates = [*own, *(folder / name for folder in folders)]
        return next((each for each in candidates if each.is_absolute() and each.is_file()), None)

    paths = [found(name) for name in (LOADERS[architecture], *_LIBRARIES)]
    return [each for each in paths if each] if all(paths) else []


def missing_tools(architecture: str, device_has_glibc: bool) -> list[str]:
    """Each thing that is missing to build and run the runner, with the command that installs it."""
    missing, debian_name = [], _DEBIAN_NAMES[architecture]
    if compiler_for(architecture) is None:
        package = f"g++-{architecture.replace('_', '-')}-linux-gnu"
        missing.append(f"a C++ compiler for {architecture}: apt install {package}, or pip install ziglang")
    if not device_has_glibc and not system_libraries(architecture):
        packages = f"libc6-{debian_name}-cross libstdc++6-{debian_name}-cross"
        missing.append(f"glibc and libstdc++ for {architecture}: apt install {packages}")
    return missing
