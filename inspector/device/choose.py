"""The device that the user asked for."""

from __future__ import annotations

from inspector.device.host import Host
from inspector.device.interface import DEFAULT_TIMEOUT, Device
from inspector.device.user_runner import Runner, UserRunner


def chosen_device(runner: Runner | None = None, timeout: float = DEFAULT_TIMEOUT) -> Device:
    return Host(timeout) if runner is None else UserRunner(runner, timeout)
