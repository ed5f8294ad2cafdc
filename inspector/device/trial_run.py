"""Runs a tiny program on a device, to show that it can be used."""

from __future__ import annotations

import torch

from inspector.device.errors import DeviceError, RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun, RanOn


class _Doubled(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + x


def tried(device: Device) -> RanOn:
    """Raises `DeviceError` unless the device traces the program and gets its result right."""
    device.start()
    from executorch.exir import to_edge

    x = torch.arange(4.0)
    program = to_edge(torch.export.export(_Doubled(), (x,))).to_executorch().buffer
    try:
        with DeviceSession(device, program) as session:
            traced = session.trace([CapturedRun("forward", (x,))])
    except RunError as error:
        raise DeviceError(f"{device.name} does not run a program of one addition. {error}") from None
    if (found := traced.outputs[0][0].tolist()) != (x + x).tolist():
        raise DeviceError(f"{device.name} doubles {x.tolist()} to {found}. Check the build of its runtime.")
    assert traced.ran_on is not None
    return traced.ran_on
