"""`etinspect profile`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from inspector.cli.options import OUTPUT, loads_files, warn
from inspector.profile.clock import UNITS
from inspector.views.output import write_json, write_whole
from inspector.views.text import csv_text

if TYPE_CHECKING:
    from inspector.api.profile import Profile
    from inspector.api.profile_comparison import Comparison
    from inspector.api.run import Run

_UNIT = click.Choice(UNITS)
_NEED_A_BASELINE = ("align", "fail_above", "tensors", "against_source_unit", "against_clock_hz")
_GATE_STATUS = {"slower": 1, "inconclusive": 2}


class _WithBaselineFiles(click.Command):
    """`--against` takes every name up to the next option, so that a shell pattern works after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        taking = False
        for argument in args:
            taking = argument == "--against" or (taking and not argument.startswith("-"))
            repeat = taking and argument != "--against" and spread[-1] != "--against"
            spread += ["--against", argument] if repeat else [argument]
        return super().parse_args(ctx, spread)


@click.command(cls=_WithBaselineFiles)
@loads_files
@click.option("--method", metavar="NAME", help="Only this method.")
@click.option(
    "--warmup", type=click.IntRange(0), default=0, metavar="N", help="Set aside each dump's first N runs."
)
@click.option(
    "--source-unit", type=_UNIT, help="What the dump's ticks are. Default: ns, or cycles in a serial log."
)
@click.option("--clock-hz", type=float, metavar="HZ", help="The clock rate that turns cycles into time.")
@click.option("--unit", type=_UNIT, help="The unit of the results.")
@click.option(
    "--by",
    type=click.Choice(["op", "module", "source", "backend", "kind"]),
    multiple=True,
    help="Totals to show.",
)
@click.option("--top", type=click.IntRange(0), default=10, metavar="N", help="Rows in each table; 0 for all.")
@click.option(
    "--errors", is_flag=True, help="Run the diff, and show each instruction's time beside its error."
)
@click.option(
    "--against", metavar="FILES", multiple=True, help="Compare with this baseline. Name your own FILES first."
)
@click.option("--align", type=click.Choice(["node", "module", "op"]), help="What to compare. Default: node.")
@click.option(
    "--fail-above",
    type=click.FloatRange(0),
    metavar="PERCENT",
    help="Exit with 1 if a run is this much slower, beyond noise.",
)
@click.option("--tensors", is_flag=True, help="Also compare the tensors that both sides logged.")
@click.option("--against-source-unit", type=_UNIT, help="The baseline's ticks, if they differ.")
@click.option(
    "--against-clock-hz", type=float, metavar="HZ", help="The baseline's clock rate, if it differs."
)
@click.option("--json", "json_path", type=OUTPUT, metavar="F", help="Write every table as JSON.")
@click.option("--csv", type=OUTPUT, metavar="F", help="Write the events, or the compared parts, as CSV.")
@click.option("--trace", type=OUTPUT, metavar="F", help="Write a trace that Perfetto opens.")
@click.option("--html", type=OUTPUT, metavar="F", help="Write the views as one offline file.")
@click.option("--no-source", is_flag=True, help="Leave source paths out of the report.")
def profile(run: Run, **given: Any) -> None:
    """Show where the time and the memory go, or what changed since another run."""
    from inspector.api.profile import build_profile
    from inspector.views.profile_text import comparison_text, profile_text, tensors_text

    for name in () if given["against"] else _NEED_A_BASELINE:
        if given[name] is not None and given[name] is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --against.")
    options = {name: given[name] for name in ("method", "warmup", "source_unit", "unit", "clock_hz")}
    result = build_profile(run, **options)
    errors = result._error_rows(None) if given["errors"] else []
    comparison = _compare(result, options, given) if given["against"] else None
    parts = [comparison_text(result._analysis, comparison._times, given["top"])] if comparison else []
    if comparison is None or given["by"] or errors:
        parts.insert(0, profile_text(result._analysis, given["by"], given["top"], errors))
    if comparison and given["tensors"]:
        parts.append(tensors_text(comparison._tensor_rows, given["top"]))
    click.echo("\n\n".join(parts))
    warn(result.notes)
    if comparison:
        warn(
            [
                *(f"Baseline: {note}" for note in comparison._baseline.notes if note not in result.notes),
                *comparison.notes,
            ]
        )
    _write(result, comparison, errors, given)
    if comparison and given["fail_above"] is not None:
        raise SystemExit(_GATE_STATUS.get(comparison.verdict, 0))


def _compare(result: Profile, options: dict[str, Any], given: dict[str, Any]) -> Comparison:
    from inspector.api.load import load
    from inspector.api.profile import build_profile

    clock = {"source_unit": given["against_source_unit"], "clock_hz": given["against_clock_hz"]}
    baseline = build_profile(load(*given["against"]), **options | (clock if any(clock.values()) else {}))
    threshold = {} if given["fail_above"] is None else {"threshold": given["fail_above"] / 100}
    return result.compare(baseline, by=given["align"] or "node", **threshold)


def _write(
    result: Profile, comparison: Comparison | None, errors: list[dict[str, Any]], given: dict[str, Any]
) -> None:
    from inspector.profile.comparison import PART_COLUMNS
    from inspector.views import profile_rows as tables

    if given["json_path"]:
        document = tables.profile_document(result._analysis) | ({"errors": errors} if given["errors"] else {})
        if comparison:
            tensors = {"tensors": comparison._tensor_rows} if given["tensors"] else {}
            document["comparison"] = tables.comparison_document(comparison._times) | tensors
        write_json(given["json_path"], document)
    if given["csv"] and comparison:
        write_whole(given["csv"], csv_text(PART_COLUMNS, comparison._times.rows))
    elif given["csv"]:
        write_whole(given["csv"], csv_text(tables.EVENT_COLUMNS, tables.plain_rows(result._analysis.rows)))
    if given["trace"]:
        result.save_trace(given["trace"])
    if given["html"] and comparison:
        comparison.report(given["html"], source=not given["no_source"])
    elif given["html"]:
        diff = result._run.diff() if given["errors"] else None
        result.report(given["html"], diff=diff, source=not given["no_source"])
