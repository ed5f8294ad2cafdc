"""`etinspect demo`."""

from __future__ import annotations

from pathlib import Path

import click

from inspector.api.diff import Diff
from inspector.api.load import load
from inspector.api.result import view_of
from inspector.api.tokens import Tokens
from inspector.cli.model_options import device_option
from inspector.cli.output import deliver


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="etinspect-demo",
    show_default=True,
    metavar="DIR",
    help="Where the files and the report go.",
)
@click.option("--language", is_flag=True, help="Use a small language model, and compare its tokens.")
@device_option
def demo(out: Path, language: bool, device: str | None) -> None:
    """Export a small transformer, run it with a planted fault, and find the fault."""
    from inspector.device.choose import chosen_device

    target = chosen_device(device=device)
    click.echo("Exporting a small transformer and running it on the ExecuTorch runtime...", err=True)
    result: Diff | Tokens
    if language:
        from inspector.demo.language_demo import FAULT, write_language_demo

        tokenizer = write_language_demo(out, target)
        result = load(out).tokens(tokenizer)
    else:
        from inspector.demo.transformer_demo import FAULT, write_demo

        write_demo(out, target)
        result = load(out).diff()
    report = result.report(out / "report.html").resolve()
    click.echo(f"{FAULT}\nThe comparison is told nothing of this: it reads the files in {out}.\n")
    deliver(view_of(result), {})
    click.echo(f"\nOpen the report:  {report}")
    click.echo(f"Or in JupyterLab: etinspect notebook {out}")
