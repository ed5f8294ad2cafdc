"""`etinspect profile`."""

from __future__ import annotations

from typing import Any

import click

from inspector.api.profile_comparison import compared_tensors, compared_times, comparison_view
from inspector.api.session import Session
from inspector.cli.options import loads_files
from inspector.cli.output import HTML, deliver, output_options
from inspector.findings import verdict_of
from inspector.formats.discover import discover
from inspector.profile.clock import UNITS
from inspector.storage.output import write_whole
from inspector.views.profile.rows import error_rows
from inspector.views.profile.sections import profile_view
from inspector.views.profile.trace import trace_text

_UNIT = click.Choice(UNITS)
_NEED_A_BASELINE = ("align", "fail_above", "tensors", "against_source_unit", "against_clock_hz")
_GATE_STATUS = {"slower": 1, "diverged": 1, "inconclusive": 2}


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
    "--phase", type=click.Choice(["prefill", "decode"]), help="Only these runs of a language model."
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
    help="Exit with 1 if a run is this much slower beyond noise, or if --tensors finds changed outputs.",
)
@click.option("--tensors", is_flag=True, help="Also compare the tensors that both sides logged.")
@click.option("--against-source-unit", type=_UNIT, help="The baseline's ticks, if they differ.")
@click.option(
    "--against-clock-hz", type=float, metavar="HZ", help="The baseline's clock rate, if it differs."
)
@output_options(
    json="Write every table as JSON.",
    csv="Write the events, or the compared parts, as CSV.",
    trace="Write a trace that Perfetto opens.",
    html=HTML,
)
def profile(session: Session, **given: Any) -> None:
    """Show where the time and the memory go, or what changed since another run."""
    for name in () if given["against"] else _NEED_A_BASELINE:
        if given[name] is not None and given[name] is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --against.")
    options = {name: given[name] for name in ("method", "warmup", "phase", "source_unit", "unit", "clock_hz")}
    analysis = session.profile(**options)
    errors = error_rows(analysis, session.diagnose().rows) if given["errors"] else []
    view = profile_view(analysis, errors, given["by"])
    if given["trace"]:
        write_whole(
            given["trace"], trace_text(analysis, view.audience("file", source=not given["no_source"]))
        )
    if not given["against"]:
        deliver(view, given, given["top"])
        return
    clock = {"source_unit": given["against_source_unit"], "clock_hz": given["against_clock_hz"]}
    baseline = Session(discover(given["against"], {}, None)).profile(
        **options | (clock if any(clock.values()) else {})
    )
    threshold = 0.05 if given["fail_above"] is None else given["fail_above"] / 100
    times = compared_times(analysis, baseline, given["align"] or "node", threshold)
    tensors = compared_tensors(times) if given["tensors"] else None
    deliver(comparison_view(times, view, lambda: tensors), given, given["top"])
    if given["by"] or errors:
        click.echo()
        deliver(view, {name: given[name] for name in ("no_tensors", "no_source")}, given["top"])
    if given["fail_above"] is not None:
        verdicts = {times.verdict, verdict_of(tensors.findings if tensors else ())}
        raise SystemExit(next((status for name, status in _GATE_STATUS.items() if name in verdicts), 0))
