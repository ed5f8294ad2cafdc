"""`etinspect compare`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli.model_options import device_option, timeout_option
from inspector.cli.options import Command, import_modules, import_option
from inspector.cli.output import HTML, deliver, output_options
from inspector.comparison.result import Thresholds


def _limit(name: str, metavar: str, text: str) -> Callable[[Command], Command]:
    default = getattr(Thresholds, name.replace("-", "_"))
    return click.option(
        f"--{name}", type=click.FloatRange(0), default=default, show_default=True, metavar=metavar, help=text
    )


@click.command()
@click.argument("new")
@click.argument("old")
@click.option(
    "--inputs",
    metavar="F",
    multiple=True,
    help="What to run both on: .pt, .npy, .npz, .safetensors or raw .bin. Default: the inputs in the files.",
)
@_limit(
    "max-error", "ERROR", "The relative error by which outputs may change, such as 0.01. Default: rounding."
)
@_limit("max-time", "PERCENT", "By how much the time may grow.")
@_limit("max-size", "PERCENT", "By how much the file size may grow.")
@_limit("max-memory", "PERCENT", "By how much the planned memory may grow.")
@_limit("seconds", "S", "How long timing may take. 0 leaves the time out.")
@click.option(
    "--threads",
    type=click.IntRange(0),
    default=1,
    show_default=True,
    help="For timing. 0 lets ExecuTorch pick.",
)
@output_options(
    json="Write the verdict and every table as JSON.",
    markdown="Write a summary for a pull request.",
    html=HTML,
)
@import_option
@device_option
@timeout_option
def compare(new: str, old: str, inputs: tuple[str, ...], threads: int, **given: Any) -> None:
    """Say whether anything got worse from build OLD to build NEW, and where.

    Each is a folder or a .pte. This runs both programs, so pass only ones that you trust. The exit status
    is 0 for pass, 1 for fail and 2 for inconclusive.
    """
    from inspector.api import change

    import_modules(given["modules"])
    names = ("device", "max_error", "max_time", "max_size", "max_memory", "seconds", "timeout")
    files = inputs[0] if len(inputs) == 1 else list(inputs) or None
    found = change.compare(new, old, files, threads=threads or None, **{name: given[name] for name in names})
    raise SystemExit(deliver(view_of(found), given))
