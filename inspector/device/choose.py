"""The device that the user asked for."""

from __future__ import annotations

import re
from pathlib import Path

from inspector.device.errors import DeviceError
from inspector.device.host import Host
from inspector.device.interface import DEFAULT_TIMEOUT, Device
from inspector.device.runner.device import RunnerDevice
from inspector.device.transports.adb import Adb
from inspector.device.transports.interface import Transport
from inspector.device.transports.qemu import Qemu
from inspector.device.transports.ssh import Ssh
from inspector.device.user_runner import Runner, UserRunner

# No part may begin with a dash, which the tool would take for an option.
_QEMU = re.compile(r"qemu:(\w[\w.,=-]*)")
_SSH = re.compile(r"ssh://((?:\w[\w.@-]*@)?(?:\w[\w.-]*|\[[\w:.%]+\]))(?::(\d+))?/?")
_ADB = re.compile(r"adb(?::([\w\[][\w.:%\[\]-]*))?")


def chosen_device(
    runner: Runner | None = None, timeout: float = DEFAULT_TIMEOUT, device: str | None = None
) -> Device:
    """Nothing is started or contacted yet. docs/devices.md describes the names and their options."""
    if device is None or device == "host":
        return Host(timeout) if runner is None else UserRunner(runner, timeout)
    if runner is not None:
        raise DeviceError(f"Both a runner and the device {device} are given. Keep one of them.")
    name, _, query = str(device).partition("?")
    options = _options(query)
    executable = Path(options["runner"]).expanduser() if "runner" in options else None
    return RunnerDevice(_transport(name, options.get("folder")), timeout, executable)


def _options(query: str) -> dict[str, str]:
    options = {}
    for option in filter(None, query.split("&")):
        key, _, options[key] = option.partition("=")
        if key not in ("runner", "folder") or not options[key]:
            raise DeviceError(f"{option!r} is not an option of a device. Write runner=PATH or folder=PATH.")
    return options


def _transport(name: str, folder: str | None) -> Transport:
    # A shell on the device starts in the home folder, and would not expand a quoted tilde.
    folder = folder and re.sub("^~(/|$)", "./", folder)
    if found := _QEMU.fullmatch(name):
        return Qemu(found[1])
    if found := _SSH.fullmatch(name):
        return Ssh(found[1], found[2], folder)
    if found := _ADB.fullmatch(name):
        return Adb(found[1], folder)
    raise DeviceError(
        f"{name!r} is not a device. Write host, qemu:CPU as in qemu:cortex-a76, ssh://[USER@]HOST[:PORT], "
        "adb or adb:SERIAL."
    )
