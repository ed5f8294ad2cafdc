"""`etinspect diff`."""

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
from inspector.views.output import write_json, write_whole
from inspector.views.terminal import print_table, short_source
from inspector.views.wording import Wording

if TYPE_CHECKING:
    from inspector.api.diff import Diff
    from inspector.api.run import Run

_COLORS = {"match": "green", "diverged": "red", "inconclusive": "yellow"}
_WORST_ROWS = 8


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
@import_option
@click.option("--json", "json_path", type=OUTPUT, metavar="F", help="Write the verdict and all rows as JSON.")
@click.option("--csv", type=OUTPUT, metavar="F", help="Write all rows as CSV.")
@click.option("--markdown", type=OUTPUT, metavar="F", help="Write a summary for a pull request.")
@report_options
@click.option(
    "--tensor-budget",
    type=click.FloatRange(0),
    default=6.0,
    metavar="MB",
    help="Tensor detail in the report.",
)
def diff(run: Run, **given: Any) -> None:
    """Compare the device's tensors with the graph, and name the node to blame."""
    from inspector.views.diff_files import diff_csv

    import_modules(given["modules"])
    result = run.diff(
        method=list(given["method"]) or None,
        run=given["run_number"],
        precision=given["precision"],
        tolerance=_by_pattern(given["tolerance"], "--tolerance") or None,
        **{name: given[name] for name in ("rtol", "atol") if given[name] is not None},
    )
    # Files come first, so that they are written even where the reader of standard output has left.
    if given["json_path"]:
        write_json(given["json_path"], result.to_dict())
    if given["csv"]:
        write_whole(given["csv"], diff_csv(result._diagnosis, Wording()))
    if given["markdown"]:
        write_whole(given["markdown"], result.to_markdown())
    write_report(result, given, tensor_budget_mb=given["tensor_budget"])
    show_diff(result)
    raise SystemExit(EXIT_STATUS[result.verdict])


def show_diff(result: Diff) -> None:
    from inspector.views.diff_text import diff_text, notes_of, worst_rows
    from inspector.views.wording import number

    verdict, _, rest = diff_text(result._diagnosis, Wording("terminal"), with_notes=False).partition("  ")
    click.echo(f"{click.style(verdict, fg=_COLORS[result.verdict], bold=True)}  {rest}")
    if rows := worst_rows(result._diagnosis, _WORST_ROWS):
        click.echo()
        print_table(
            ("row", "status", "own error", "allowance", "accumulated", "op", "module", "source"),
            (
                (
                    index,
                    r.status,
                    *map(number, (r.own_rel_l2, r.allowance, r.rel_l2)),
                    r.op,
                    r.module,
                    short_source(r.source),
                )
                for index, r in rows
            ),
            right=("row", "own error", "allowance", "accumulated"),
        )
    warn(map(Wording("terminal").sentence, notes_of(result._diagnosis)))
