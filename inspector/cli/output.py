"""The output options, and the one way in which every command delivers its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import click

from inspector.api.result import document_of, write_report
from inspector.cli.options import OUTPUT, Command, decorated
from inspector.storage.output import write_json, write_whole
from inspector.views.explorer.report import DEFAULT_BUDGET_MB
from inspector.views.render.audience import Audience
from inspector.views.render.terminal import markdown_text, notes_of, terminal_text
from inspector.views.render.text import csv_text
from inspector.views.view import View

_EXIT_STATUS = {"match": 0, "ready": 0, "pass": 0, "diverged": 1, "blocked": 1, "fail": 1, "inconclusive": 2}
_COLORS = ("green", "red", "yellow")
HTML = "Write the explorer as one offline file."
FINDINGS_OUTPUTS = {
    "json": "Write the verdict and the findings as JSON.",
    "markdown": "Write them as Markdown.",
    "html": HTML,
}


def output_options(**helps: str) -> Callable[[Command], Command]:
    """A flag for each kind of file, with its help, and those that leave things out or add them."""
    options = [click.option(f"--{kind}", type=OUTPUT, metavar="F", help=text) for kind, text in helps.items()]
    options.append(click.option("--verbose", is_flag=True, help="Also print what is routine."))
    return lambda command: privacy_options(decorated(command, *options))


def privacy_options(command: Command) -> Command:
    return decorated(
        command,
        click.option("--no-tensors", is_flag=True, help="Leave tensor values out of every output."),
        click.option("--no-source", is_flag=True, help="Leave source text and paths out of every output."),
    )


def write_files(view: View[Any], given: Mapping[str, Any]) -> Audience:
    """Writes the files that the options ask for, and returns the audience of the terminal."""
    values, source = not given.get("no_tensors"), not given.get("no_source")
    audience = view.audience("file", values=values, source=source)
    if given.get("json"):
        write_json(given["json"], document_of(view, values, source))
    if given.get("csv"):
        write_whole(given["csv"], csv_text(*view.table(audience)))
    if given.get("markdown"):
        write_whole(given["markdown"], markdown_text(view.outline(audience)))
    if given.get("html"):
        write_report(view, given["html"], values, source, given.get("tensor_budget", DEFAULT_BUDGET_MB))
    return view.audience("terminal", values=values, source=source)


def deliver(view: View[Any], given: Mapping[str, Any], top: int = 10) -> int:
    """Returns the verdict's exit status. Files come first: printing fails if the reader has left the pipe."""
    outline = view.outline(write_files(view, given))
    status = _EXIT_STATUS.get(outline.verdict or "")
    style = partial(click.style, fg=None if status is None else _COLORS[status], bold=True)
    verbose = given.get("verbose", False)
    click.echo(terminal_text(outline, top, style, verbose))
    for note in notes_of(outline, verbose):
        click.echo(note, err=True)
    return status or 0
