"""The device that the user asked for."""

from __future__ import annotations

from inspector.device.errors import DeviceError
from inspector.device.host import Host
from inspector.device.interface import DEFAULT_TIMEOUT, Device
from inspector.device.user_runner import Runner, UserRunner


def chosen_device(
    runner: Runner | None = None, timeout: float = DEFAULT_TIMEOUT, device: str | None = None
) -> Device:
    """Nothing is started or contacted yet."""
    if runner is not None and device not in (None, "host"):
        raise DeviceError(f"Both a runner and the device {device} are given. Keep one of them.")
    if runner is not None:
        return UserRunner(runner, timeout)
    if device in (None, "host"):
        return Host(timeout)
    raise DeviceError(f"{device!r} is not a device. Write host.")
