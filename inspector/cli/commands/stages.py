"""`etinspect stages`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from inspector.api.session import Session
from inspector.cli.options import import_modules, import_option, loads_files, precision_option
from inspector.cli.output import HTML, deliver, output_options
from inspector.diff.options import Options
from inspector.views.stages import stages_view


@click.command()
@loads_files
@click.option("--before", metavar="GRAPH", help="With --after: a stage, or the name of an extra graph.")
@click.option("--after", metavar="GRAPH", help="The graph to compare with --before.")
@click.option("--method", metavar="NAME", help="Only this method.")
@precision_option
@import_option
@output_options(json="Write the verdict and steps as JSON.", html=HTML)
def stages(session: Session, **given: Any) -> None:
    """Say in which step a difference arose: float, aten, edge, transformed, device."""
    import_modules(given["modules"])
    found = session.stages(
        given["before"], given["after"], given["method"], None, Options(precision=given["precision"])
    )
    raise SystemExit(deliver(replace(stages_view(found), methods=session.methods), given))
