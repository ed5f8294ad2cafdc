"""`etinspect capture`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli.model_options import (
    FOLDER,
    TRUST,
    by_method,
    device_option,
    load_model,
    lowering_keywords,
    lowering_options,
    run_files,
    timeout_option,
)
from inspector.cli.output import deliver, privacy_options


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL.pt2...", nargs=-1, required=True)
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="Where the files go.")
@lowering_options
@click.option(
    "--generate",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Then feed back the best token N times.",
)
@click.option("--inside", is_flag=True, help="Also log the values inside partitions.")
@click.option(
    "--inside-only",
    metavar="PATTERN",
    multiple=True,
    help="The same, only for the ATen nodes, operators or modules that match.",
)
@click.option(
    "--no-run", is_flag=True, help="Only write the record, the program and the inputs, for a device."
)
@device_option
@timeout_option
@privacy_options
def capture(
    models: tuple[str, ...], out: Path, timeout: float, generate: int, no_run: bool, **given: Any
) -> None:
    """Lower an exported program, trace it on this machine or a device, and compare.

    A .pte with its ETRecord, in place of the .pt2, is only run and traced. With --inside, the record's
    graph is lowered again.
    """
    from inspector.api.capture import capture as capture_model
    from inspector.lowering.model_files import is_offered_as_exported

    keywords = lowering_keywords(given)
    keywords |= {"inside": given["inside_only"] or given["inside"], "run": not no_run}
    keywords["device"] = given["device"]
    model: Any
    if all(is_offered_as_exported(by_method(each)[1]) for each in models):
        model, inputs = load_model(models, given["inputs"])
    else:
        model, inputs = models[0] if len(models) == 1 else models, run_files(given["inputs"])
    run = capture_model(model, inputs, out=out, timeout=timeout, generate=generate, **keywords)
    folder = "the folder" if given["no_source"] else shlex.quote(str(out))
    click.echo(f"Wrote {', '.join(Path(name).name for name in run.files)} to {folder}.", err=True)
    if no_run:
        click.echo("Trace the program on the device, add its dump and debug buffer, and run:")
        click.echo(f"  etinspect diff {folder}")
        return
    raise SystemExit(deliver(view_of(run.diff()), given))
