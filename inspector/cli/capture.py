"""`etinspect capture`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from inspector.cli.lab_options import (
    FOLDER,
    TRUST,
    load_model,
    lowering_keywords,
    lowering_options,
    timeout_option,
)
from inspector.cli.options import EXIT_STATUS


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL.pt2...", nargs=-1, required=True)
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="Where the files go.")
@lowering_options
@timeout_option
def capture(models: tuple[str, ...], out: Path, timeout: float, **given: Any) -> None:
    """Lower an exported program, trace it on this machine, and compare."""
    from inspector.cli.diff import show_diff
    from inspector.lab.capture import capture as capture_model

    keywords = lowering_keywords(given)
    run = capture_model(*load_model(models, given["inputs"]), out=out, timeout=timeout, **keywords)
    click.echo(f"Wrote {', '.join(Path(name).name for name in run.files)} to {out}.", err=True)
    result = run.diff()
    show_diff(result)
    raise SystemExit(EXIT_STATUS[result.verdict])
