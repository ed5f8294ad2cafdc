"""`etinspect explain`."""

from __future__ import annotations

import sys
from typing import Any

import click

from inspector.api.session import Session
from inspector.checking.result import explanation
from inspector.cli.output import FINDINGS_OUTPUTS, deliver, output_options
from inspector.errors import InspectorError
from inspector.formats.discover import discover
from inspector.formats.source import Source
from inspector.views.check import check_view


@click.command()
@click.argument("files", nargs=-1)
@output_options(**FINDINGS_OUTPUTS)
def explain(files: tuple[str, ...], **given: Any) -> None:
    """Say why a program failed, from its log: the cause, the line and a remedy.

    FILES are the log, with the .pte and the ETRecord if you have them. A dash, or no file at all, reads the
    log from standard input.
    """
    sources = [_pasted() if each == "-" else each for each in files or ["-"]]
    # A text file that is named here is meant as the log, whatever it holds.
    session = Session(discover(sources, {}, is_log=lambda text: True))
    raise SystemExit(deliver(check_view(explanation(session.files, session.methods)), given))


def _pasted() -> Source:
    if sys.stdin.isatty():
        click.echo("Paste the log, and end it with Ctrl-D.", err=True)
    if text := sys.stdin.buffer.read():
        return Source("standard input", memoryview(text))
    raise InspectorError("Standard input is empty. Name the log's file, or pipe the log in.")
