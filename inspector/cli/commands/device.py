"""`etinspect device`."""

from __future__ import annotations

import click

from inspector.cli.model_options import timeout_option
from inspector.views.render.text import printable


def _print_source(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        from inspector.device.runner.build import SOURCE

        click.echo(SOURCE)
        context.exit()


@click.command()
@click.argument("name", metavar="DEVICE")
@timeout_option
@click.option(
    "--runner-source",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_source,
    help="Only print the folder with the runner's source, to build it with CMake.",
)
def device(name: str, timeout: float) -> None:
    """Say what a device is or what is missing to use it, and run a tiny program there.

    DEVICE is host, qemu:CPU, ssh://[USER@]HOST[:PORT], adb or adb:SERIAL. Add ?runner=PATH to use a runner
    that you built, or ?folder=PATH to choose where files go on the device.
    """
    from inspector.device.choose import chosen_device
    from inspector.device.trial_run import tried
    from inspector.lowering.quiet import quietly

    target = chosen_device(None, timeout, name)
    target.start()
    with quietly():
        ran_on = tried(target)
    facts = {
        "CPU": " ".join([ran_on.architecture, *ran_on.features]),
        "Threads": ran_on.threads,
        "ExecuTorch": ran_on.release or "your own build",
        "Timings": "none, because it is an emulator" if ran_on.is_emulated else "real",
    }
    click.echo(printable(f"{ran_on.device} is ready: it traced a tiny program, and the result is right."))
    for label, fact in facts.items():
        click.echo(printable(f"  {label:<12}{fact}"))
