"""The accuracy benchmark's held-out architectures on another device, trial by trial against this machine.

python -m benchmarks.devices [--device DEVICE] [--quick] [ARCHITECTURE ...]
"""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path
from unittest import mock

import click

from benchmarks.accuracy import BACKENDS, INT8, Trial, float_trials, int8_trials
from benchmarks.architectures import REPORTED
from inspector.device.choose import chosen_device
from inspector.device.session import DeviceSession


def trials_of(architecture: str, quick: bool) -> list[Trial]:
    trials = [trial for backend in BACKENDS for trial in float_trials(architecture, backend, quick=quick)]
    return [*trials, *(int8_trials(architecture) if architecture in INT8 else [])]


def trials_on(name: str, architecture: str, quick: bool) -> list[Trial]:
    device = chosen_device(device=name)
    with tempfile.TemporaryDirectory() as folder:

        def trace(program, runs):
            with DeviceSession(device, program) as session:
                traced = session.trace(runs)
                kept = traced.debug_buffer.replace(Path(folder, "run.bin"))
                return dataclasses.replace(traced, debug_buffer=kept)

        with mock.patch("tests.support.lowering.trace", trace):
            return trials_of(architecture, quick)


@click.command(help=__doc__)
@click.argument("architectures", nargs=-1, type=click.Choice(list(REPORTED)))
@click.option("--device", default="qemu:cortex-a76", show_default=True)
@click.option("--quick", is_flag=True, help="Only faults in weights, at every other size.")
def main(architectures: tuple[str, ...], device: str, quick: bool) -> None:
    for name in architectures or REPORTED:
        pairs = list(zip(trials_of(name, quick), trials_on(device, name, quick), strict=True))
        different = [(here, there) for here, there in pairs if here.verdict != there.verdict]
        click.echo(f"{name}: {len(pairs) - len(different)} of {len(pairs)} verdicts are the same")
        for here, there in different:
            click.echo(f"  here:  {here}\n  there: {there}")


if __name__ == "__main__":
    main()
