"""An aarch64 CPU that qemu emulates on this machine."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from inspector.device.errors import DeviceError
from inspector.device.transports.interface import Platform, Transport

_ARCHITECTURE = "aarch64"
_EMULATOR = f"qemu-{_ARCHITECTURE}"
# Where a runner that the user built finds its system libraries.
_DEBIAN_ROOT = f"/usr/{_ARCHITECTURE}-linux-gnu"


class Qemu(Transport):
    remedy = "Something on this machine ended the emulator. Try again."

    def __init__(self, cpu: str) -> None:
        self.name, self._cpu = f"qemu:{cpu}", cpu
        self._emulator = shutil.which(_EMULATOR) or shutil.which(f"{_EMULATOR}-static")
        root = os.environ.get("QEMU_LD_PREFIX", _DEBIAN_ROOT)
        self.launcher = (self._emulator or _EMULATOR, "-cpu", cpu, "-L", root)

    def missing_tools(self) -> list[str]:
        return [] if self._emulator else [f"{_EMULATOR}, which runs only on Linux: apt install qemu-user"]

    def shell(self, script: str) -> list[str]:
        return ["sh", "-c", script]

    def platform(self) -> Platform:
        if self._emulator:
            listed = subprocess.run([self._emulator, "-cpu", "help"], capture_output=True, text=True).stdout
            known = [line.split()[0] for line in listed.splitlines() if line.startswith(" ")]
            # Features may follow the name, as in max,sve=off.
            if self._cpu.partition(",")[0] not in known:
                raise DeviceError(
                    f"qemu has no CPU named {self._cpu!r}. Use a 64-bit one, such as cortex-a53, cortex-a76 "
                    f"or max. `{_EMULATOR} -cpu help` lists all."
                )
        return Platform(_ARCHITECTURE, has_glibc=False, is_emulated=True)

    def placed(self, runner: Sequence[Path], files: Sequence[Path]) -> tuple[str, list[str]]:
        return str(runner[0].parent), [str(each.absolute()) for each in files]
