"""`etinspect stages`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from inspector.cli.options import (
    EXIT_STATUS,
    OUTPUT,
    import_modules,
    import_option,
    loads_files,
    precision_option,
    report_options,
    warn,
    write_report,
)
from inspector.views.output import write_json

if TYPE_CHECKING:
    from inspector.api.run import Run


@click.command()
@loads_files
@click.option("--before", metavar="GRAPH", help="With --after: a stage, or the name of an extra graph.")
@click.option("--after", metavar="GRAPH", help="The graph to compare with --before.")
@click.option("--method", metavar="NAME", help="Only this method.")
@precision_option
@import_option
@click.option("--json", "json_path", type=OUTPUT, metavar="F", help="Write the verdict and steps as JSON.")
@report_options
def stages(run: Run, **given: Any) -> None:
    """Say in which step a difference arose: float, aten, edge, transformed, device."""
    from inspector.views.stages import stages_text

    import_modules(given["modules"])
    result = run.stages(**{name: given[name] for name in ("before", "after", "method", "precision")})
    click.echo(stages_text(result._findings, with_notes=False))
    warn(result.notes)
    if given["json_path"]:
        write_json(given["json_path"], result.to_dict())
    write_report(result, given)
    raise SystemExit(EXIT_STATUS[result.verdict])
