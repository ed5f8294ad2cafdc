"""`etinspect verify`."""

from __future__ import annotations

from pathlib import Path

import click

from inspector.cli.lab_options import runner_option, timeout_option
from inspector.cli.options import EXIT_STATUS, OUTPUT, import_modules
from inspector.views.output import write_json
from inspector.views.terminal import print_table
from inspector.views.text import printable


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--rtol", type=float, help="Relative tolerance. Default: 1e-4.")
@click.option("--atol", type=float, help="Absolute tolerance. Default: 1e-5.")
@click.option(
    "--json", "json_path", type=OUTPUT, metavar="F", help="Write the verdict and each case as JSON."
)
@click.option("--import", "modules", metavar="MODULE", multiple=True, help="A module with custom operators.")
@runner_option
@timeout_option
def verify(
    files: tuple[str, ...],
    json_path: Path | None,
    modules: tuple[str, ...],
    runner: str | None,
    timeout: float,
    rtol: float | None,
    atol: float | None,
) -> None:
    """Run every test case of a bundled program, and check its outputs.

    This runs the program, so pass only one that you trust.
    """
    from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, Options
    from inspector.lab.bundle import verified
    from inspector.lab.runners import Device
    from inspector.views.wording import counted, number

    import_modules(modules)
    options = Options(
        rtol=DEFAULT_RTOL if rtol is None else rtol, atol=DEFAULT_ATOL if atol is None else atol
    )
    rows = verified(files, options, Device(runner, timeout))
    statuses = [row["status"] for row in rows]
    verdict = "diverged" if "fail" in statuses else "inconclusive" if "unchecked" in statuses else "match"
    click.echo(f"{verdict.upper()}  {statuses.count('pass')} of {counted(len(rows), 'case')} passed\n")
    titles = ("method", "case", "status", "max abs", "rel L2", "mismatched")
    cells = [
        (r["method"], r["case"], r["status"], number(r["max_abs"]), number(r["rel_l2"]), r["mismatched"])
        for r in rows
    ]
    print_table(titles, cells, right=titles[3:])
    for row in filter(lambda row: row["reason"], rows):
        click.echo(printable(f"Case {row['case']} of {row['method']}: {row['reason']}", keep_lines=True))
    if json_path:
        write_json(json_path, {"format_version": 1, "verdict": verdict, "cases": rows})
    raise SystemExit(EXIT_STATUS[verdict])
