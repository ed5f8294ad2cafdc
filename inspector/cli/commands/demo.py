"""`etinspect demo`."""

from __future__ import annotations

import shlex
import tempfile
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
    from inspector.demo.own_files import REPORT, TOKENIZER, check_demo_folder, write_demo_files
    from inspector.device.choose import chosen_device

    target = chosen_device(device=device)
    check_demo_folder(out, language)
    target.start()
    click.echo("Exporting a small transformer and running it on the ExecuTorch runtime...", err=True)
    result: Diff | Tokens
    with tempfile.TemporaryDirectory() as scratch:
        if language:
            from inspector.demo.language_demo import FAULT, write_language_demo, write_tokenizer

            result = load(*write_language_demo(out, target)).tokens(write_tokenizer(Path(scratch, TOKENIZER)))
        else:
            from inspector.demo.transformer_demo import FAULT, write_demo

            result = load(*write_demo(out, target)).diff()
        result.report(Path(scratch, REPORT))
        write_demo_files(out, {each.name: each for each in Path(scratch).iterdir()})
    report = (out / REPORT).resolve()
    click.echo(f"{FAULT}\nThe comparison is told nothing of this: it reads the files in {out}.\n")
    deliver(view_of(result), {})
    click.echo(f"\nOpen the report:  {report}")
    click.echo(f"Or in JupyterLab: etinspect notebook {shlex.quote(str(out))}")
