"""`etinspect diff`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.diff import Diff
from inspector.api.result import view_of, write_report
from inspector.api.run import Run
from inspector.api.session import Session
from inspector.cli.options import import_modules, import_option, loads_files, precision_option
from inspector.cli.output import HTML, deliver, output_options
from inspector.diff.options import Options
from inspector.diff.prerequisites import gather_evidence
from inspector.errors import InspectorError


def _by_pattern(settings: tuple[str, ...], option: str) -> dict[str, float]:
    try:
        return {
            pattern or "*": float(limit) for pattern, _, limit in (each.rpartition("=") for each in settings)
        }
    except ValueError:
        raise click.BadParameter("write a number, or PATTERN=NUMBER.", param_hint=option) from None


@click.command()
@loads_files
@click.option(
    "--method", metavar="NAME", multiple=True, help="Only this method. Repeat it to name each run's."
)
@click.option("--run", "run_number", type=int, metavar="N", help="Only this run, counted from 0.")
@precision_option
@click.option(
    "--tolerance",
    metavar="[PATTERN=]X",
    multiple=True,
    help="The own relative L2 error to allow: for all rows, or for an operator, module or backend.",
)
@click.option("--rtol", type=float, help="Relative tolerance for test cases.")
@click.option("--atol", type=float, help="Absolute tolerance for test cases.")
@click.option("--no-stages", is_flag=True, help="Check the device against the last graph alone.")
@click.option(
    "--all-runs/--no-all-runs", default=True, help="Check every run (the default), or take a quick look."
)
@import_option
@output_options(
    json="Write the verdict and all rows as JSON.",
    csv="Write all rows as CSV.",
    markdown="Write a summary for a pull request.",
    html=HTML,
)
@click.option(
    "--tensor-budget",
    type=click.FloatRange(0),
    default=6.0,
    metavar="MB",
    help="Tensor detail in the report.",
)
def diff(session: Session, **given: Any) -> None:
    """Compare the device's tensors with the graph, and name the node to blame."""
    import_modules(given["modules"])
    options = Options(
        method=list(given["method"]) or None,
        run=given["run_number"],
        precision=given["precision"],
        all_runs=given["all_runs"],
        stages=not given["no_stages"],
        tolerance=_by_pattern(given["tolerance"], "--tolerance") or None,
        **{name: given[name] for name in ("rtol", "atol") if given[name] is not None},
    )
    try:
        gather_evidence(session.files)
    except InspectorError:
        # There is nothing to compare, but the explorer shows what the files do hold.
        if given["html"]:
            write_report(
                view_of(Run(session)), given["html"], not given["no_tensors"], not given["no_source"]
            )
            click.echo("The report shows what these files hold.", err=True)
        raise
    raise SystemExit(deliver(view_of(Diff(session, session.diagnose(options))), given))
