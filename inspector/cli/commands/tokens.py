"""`etinspect tokens`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.result import view_of
from inspector.api.run import Run
from inspector.api.session import Session
from inspector.cli.options import import_modules, import_option, loads_files
from inspector.cli.output import HTML, deliver, output_options


@click.command()
@loads_files
@click.option(
    "--tokenizer", metavar="NAME_OR_FOLDER", help="A tokenizer.json, its folder, or a name on Hugging Face."
)
@import_option
@output_options(json="Write each position as JSON.", csv="Write each position as CSV.", html=HTML)
def tokens(session: Session, **given: Any) -> None:
    """Compare a language model's tokens, and find the first that differs."""
    import_modules(given["modules"])
    raise SystemExit(deliver(view_of(Run(session).tokens(given["tokenizer"])), given))
