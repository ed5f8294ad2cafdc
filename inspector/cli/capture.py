"""`etinspect capture`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from inspector.api.result import view_of
from inspector.cli.lab_options import (
    FOLDER,
    TRUST,
    load_model,
    lowering_keywords,
    lowering_options,
    timeout_option,
)
from inspector.cli.output import deliver


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL.pt2...", nargs=-1, required=True)
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="Where the files go.")
@lowering_options
@timeout_option
def capture(models: tuple[str, ...], out: Path, timeout: float, **given: Any) -> None:
    """Lower an exported program, trace it on this machine, and compare."""
    from inspector.lab.capture import capture as capture_model

    keywords = lowering_keywords(given)
    run = capture_model(*load_model(models, given["inputs"]), out=out, timeout=timeout, **keywords)
    click.echo(f"Wrote {', '.join(Path(name).name for name in run.files)} to {out}.", err=True)
    raise SystemExit(deliver(view_of(run.diff()), {}))
