"""`etinspect notebook`: JupyterLab on a notebook that loads the user's files."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from inspector.api.session import Session
from inspector.cli.options import loads_files
from inspector.formats.files import Files
from inspector.storage.output import write_whole
from inspector.views.render.text import printable

_ROLES = ("record", "dump", "debug_buffer", "program", "inputs")
_INTRODUCTION = "Choose **Run › Run All Cells**. The explorer shows the most that these files allow."


@click.command()
@loads_files
@click.option("--no-open", is_flag=True, help="Write the notebook, and do not start JupyterLab.")
@click.option(
    "--jupyter", multiple=True, metavar="OPTION", help="An option for JupyterLab, such as --port=9000."
)
def notebook(session: Session, no_open: bool, jupyter: tuple[str, ...]) -> None:
    """Open JupyterLab on a notebook that loads FILES.

    The notebook is etinspect.ipynb in the current folder. One for the same files is opened again with
    your changes, and no notebook is overwritten.
    """
    call = _load_call(click.get_current_context().params)
    path = _free_or_same(call)
    if not path.exists():
        write_whole(path, json.dumps(_document(call, session.files), indent=1) + "\n")
    click.echo(printable(path))
    if no_open:
        return
    sys.stdout.flush()
    command = [sys.executable, "-m", "jupyterlab", str(path), *jupyter]
    if os.name == "posix":
        # JupyterLab takes this process over, so that it gets Ctrl+C and can ask before it stops.
        os.execv(sys.executable, command)
    sys.exit(subprocess.call(command))


def _load_call(given: Mapping[str, Any]) -> str:
    arguments = [repr(str(Path(name).expanduser().resolve())) for name in given["files"]]
    for role in filter(given.get, _ROLES):
        names = [given[role]] if isinstance(given[role], str) else given[role]
        paths = [str(Path(name).expanduser().resolve()) for name in names]
        arguments.append(f"{role}={paths[0] if len(paths) == 1 else paths!r}")
    return "inspector.load(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def _free_or_same(call: str) -> Path:
    path, number = Path("etinspect.ipynb"), 1
    while os.path.lexists(path) and not _makes_call(path, call):
        number += 1
        path = Path(f"etinspect-{number}.ipynb")
    return path


def _makes_call(path: Path, call: str) -> bool:
    try:
        return any(call in "".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"])
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _document(call: str, files: Files) -> dict[str, Any]:
    sources = [f"import inspector\n\nrun = {call}\nview = run.explore()\nview"]
    if files.record and len(files.traced_dumps) == 1 and files.debug_buffer is not None:
        sources.append("diff = run.diff()\ndiff.culprits")
    elif files.record:
        sources.append("run.nodes")
    cells: list[dict[str, Any]] = [{"cell_type": "markdown", "source": _INTRODUCTION}]
    cells += [
        {"cell_type": "code", "source": source, "outputs": [], "execution_count": None} for source in sources
    ]
    return {
        "cells": [{**cell, "id": f"cell-{number}", "metadata": {}} for number, cell in enumerate(cells)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
