"""`etinspect bundle`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from inspector.cli.model_options import FOLDER, TRUST, load_model, lowering_keywords, lowering_options
from inspector.cli.options import OUTPUT
from inspector.cli.output import privacy_options


@click.command(epilog=TRUST)
@click.argument("models", metavar="[METHOD=]MODEL.pt2...", nargs=-1, required=True)
@click.option("--out", type=OUTPUT, required=True, metavar="F", help="The .bpte to write.")
@click.option("--folder", type=FOLDER, metavar="DIR", help="Also write the model and each case as files.")
@lowering_options
@privacy_options
def bundle(models: tuple[str, ...], out: Path, folder: Path | None, **given: Any) -> None:
    """Write a bundled program, with PyTorch's outputs as the expected ones."""
    from inspector.api.capture import bundle as bundle_model

    keywords = lowering_keywords(given)
    bundle_model(*load_model(models, given["inputs"]), out=out, folder=folder, **keywords)
    name = "FILE" if given["no_source"] else shlex.quote(str(out))
    click.echo(f"Wrote the bundle. Check it with: etinspect verify {name}")
