"""Where a run's time and memory go."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.api.tables import data_frame
from inspector.errors import InspectorError
from inspector.formats.serial_log import is_from_serial_log
from inspector.profile.analysis import Analysis, Row
from inspector.profile.build import analyze
from inspector.profile.clock import CYCLES, choose_clock
from inspector.profile.comparison import compare
from inspector.profile.delegation import DELEGATION_COLUMNS, PARTITION_COLUMNS, delegation, partitions
from inspector.profile.intervals import STATISTICS
from inspector.profile.memory import ALLOCATOR_COLUMNS, allocator_rows
from inspector.profile.totals import totals
from inspector.views import profile_rows as tables
from inspector.views.output import write_whole
from inspector.views.profile_text import headline
from inspector.views.text import printable
from inspector.views.trace import trace_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from inspector.api.diff import Diff
    from inspector.api.profile_comparison import Comparison
    from inspector.api.run import Run
    from inspector_widgets.tabs import Plot, Tab


def build_profile(
    run: Run,
    *,
    method: str | None = None,
    warmup: int = 0,
    source_unit: str | None = None,
    unit: str | None = None,
    clock_hz: float | None = None,
    delegate_metadata_parser: Callable[[list[Any]], Any] | None = None,
    delegate_time_scale_converter: Callable[[Any, Any], Any] | None = None,
) -> Profile:
    files = run._files
    # Only the Arm runner prints dumps to a serial line, and it counts cycles.
    serial = bool(files.dumps) and all(map(is_from_serial_log, files.dump_sources.values()))
    likely = CYCLES if serial else "ns"
    clock = choose_clock(source_unit, unit, clock_hz, likely=likely)
    if delegate_time_scale_converter and unit is None and clock.unit != CYCLES:
        # Converters are written for ExecuTorch's Inspector, which wants milliseconds.
        clock = choose_clock(source_unit, "ms", clock_hz, likely=likely)
    analysis = analyze(
        files,
        run._methods if files.record else {},
        clock,
        method=method,
        warmup=warmup,
        metadata_parser=delegate_metadata_parser,
        converter=delegate_time_scale_converter,
    )
    return Profile(run, analysis, method)


def table_of(rows: Sequence[Row], columns: Sequence[str]) -> pd.DataFrame:
    floats = [name for name in columns if name in ("mean", "self", "share", "ratio", "own_rel_l2", "rel_l2")]
    integers = [name for name in columns if name.endswith("instruction")]
    table = data_frame(columns, rows, floats=floats, integers=integers)
    if "delegate_id" in columns:
        # Pandas would make floats of integer identifiers that have gaps between them.
        table["delegate_id"] = np.array([row["delegate_id"] for row in rows], dtype=object)
    return table


def as_figure(plot: Plot) -> Figure:
    from plotly.graph_objects import Figure

    figure = Figure(plot.figure)
    figure.update_layout(title=plot.title, height=plot.height + 90, margin_t=90, template="plotly_white")
    return figure


class Profile:
    """Timings, delegation and memory. `Run.profile` makes one. Every time is in `unit`."""

    def __init__(self, run: Run, analysis: Analysis, method: str | None) -> None:
        self._run = run
        self._method = method
        self._analysis = analysis

    @property
    def runs(self) -> int:
        """How many runs the figures cover."""
        return self._analysis.run_count

    @property
    def unit(self) -> str:
        return self._analysis.timings.clock.unit

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the figures."""
        return list(self._analysis.notes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each distinct event, in execution order."""
        return table_of(self._analysis.rows, tables.EVENT_COLUMNS)

    def by(self, key: str) -> pd.DataFrame:
        """Time in a run by "op", "module", "source", "backend" or "kind", the largest first."""
        return table_of(totals(self._analysis, key), ("method", key, *STATISTICS, "self", "share"))

    @cached_property
    def delegation(self) -> pd.DataFrame:
        """Each operator on each backend, whether it fell back to a portable kernel, and its cost."""
        return table_of(delegation(self._analysis), DELEGATION_COLUMNS)

    @cached_property
    def partitions(self) -> pd.DataFrame:
        """Each delegate call, with the part of it that the backend's events leave unexplained."""
        return table_of(partitions(self._analysis), PARTITION_COLUMNS)

    @cached_property
    def memory(self) -> pd.DataFrame:
        """Each planned tensor, with its place and its lifetime."""
        self._require_program()
        return table_of(tables.memory_rows(self._analysis), tables.MEMORY_COLUMNS)

    @cached_property
    def arenas(self) -> pd.DataFrame:
        """Each method's planned arenas and the most that is in use at once, in bytes."""
        self._require_program()
        return table_of(tables.arena_rows(self._analysis), tables.ARENA_COLUMNS)

    @cached_property
    def allocators(self) -> pd.DataFrame:
        """What the device's allocators handed out, where the dump recorded that."""
        return table_of(allocator_rows(self._analysis.dumps), ALLOCATOR_COLUMNS)

    def with_errors(self, diff: Diff | None = None) -> pd.DataFrame:
        """Each instruction's time beside its error in `diff`, which defaults to the run's own."""
        return table_of(self._error_rows(diff), tables.ERROR_COLUMNS)

    def compare(self, baseline: Profile, *, by: str = "node", threshold: float = 0.05) -> Comparison:
        """This profile against another, by "node", "module" or "op". A change up to `threshold` is none."""
        from inspector.api.profile_comparison import Comparison

        if not isinstance(baseline, Profile):
            raise InspectorError(
                f"Cannot compare with a {type(baseline).__name__}. Pass inspector.load(...).profile()."
            )
        return Comparison(self, baseline, compare(self._analysis, baseline._analysis, by, threshold))

    def plot(self, view: str = "modules", *, method: str | None = None, diff: Diff | None = None) -> Figure:
        """One of "modules", "timeline", "distribution", "runs", "memory" and "errors"."""
        from inspector.views import profile_plots as plots

        analysis = self._analysis
        timed = {
            "modules": plots.icicle_plot,
            "timeline": plots.timeline_plot,
            "distribution": plots.distribution_plot,
            "runs": plots.runs_plot,
        }
        if view == "errors":
            rows = self._error_rows(diff)
            return as_figure(
                plots.error_plot(analysis, [row for row in rows if method in (None, row["method"])])
            )
        if view == "memory":
            self._require_program()
            plans = {plan.method: plan for plan in analysis.memory}
            return as_figure(plots.memory_plot(analysis, plans[_one_of(list(plans), method)]))
        if view not in timed:
            raise InspectorError(
                f"There is no view {view!r}. Choose from {', '.join(timed)}, memory, errors."
            )
        return as_figure(timed[view](analysis, _one_of(list(analysis.timings.runs), method)))

    def save_trace(self, path: str | os.PathLike[str]) -> Path:
        """Writes every run as a trace that Perfetto opens."""
        return write_whole(path, trace_text(self._analysis))

    def report(self, path: str | os.PathLike[str], *, diff: Diff | None = None, source: bool = True) -> Path:
        """Writes one offline HTML file. With a `diff`, it also shows time against error."""
        from inspector.api.explore import report_tabs

        return report_tabs(self._title, [self._tab(diff)], path, source=source)

    def __repr__(self) -> str:
        return "\n".join([*headline(self._analysis), *(f"  {printable(note)}" for note in self.notes)])

    def _ipython_display_(self) -> None:
        from inspector.api.explore import display_tabs

        display_tabs(self._title, [self._tab()], repr(self))

    @property
    def _title(self) -> str:
        files = self._run._files
        timed = [chosen.dump for chosen in self._analysis.selection.blocks]
        name = next(each.name for each in (*timed, *files.dumps, files.program, files.record) if each)
        return f"Profile of {Path(name).name}"

    def _tab(self, diff: Diff | None = None) -> Tab:
        from inspector.views.profile_tab import profile_tab

        return profile_tab(self._analysis, () if diff is None else self._error_rows(diff))

    def _error_rows(self, diff: Diff | None) -> list[Row]:
        if not self.runs:
            raise InspectorError("There are no timings to set errors beside. Add a dump of a run.")
        return tables.error_rows(self._analysis, (self._run.diff() if diff is None else diff)._diagnosis.rows)

    def _require_program(self) -> None:
        if self._analysis.program is None:
            raise InspectorError("The memory plan is in the program. Add the .pte or the .bpte that ran.")


def _one_of(methods: Sequence[Any], method: str | None) -> Any:
    """Without a choice, the first."""
    if not methods:
        raise InspectorError("There is no run to plot. Add a dump in which a method was executed.")
    if method is not None and method not in methods:
        raise InspectorError(f"The profile has no method {method!r}. It has: {', '.join(map(str, methods))}.")
    return method or methods[0]
