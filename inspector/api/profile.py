"""Where a run's time and memory go."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.diff import Diff
from inspector.api.profile_comparison import Comparison, compared_times
from inspector.api.result import Result, view_of, write_report
from inspector.api.session import Session
from inspector.api.tables import as_figure, profile_frame
from inspector.errors import InspectorError
from inspector.profile.analysis import Analysis, Row
from inspector.profile.backend_costs import backend_costs, cost_columns
from inspector.profile.delegation import DELEGATION_COLUMNS, PARTITION_COLUMNS, delegation, partitions
from inspector.profile.intervals import STATISTICS
from inspector.profile.memory import ALLOCATOR_COLUMNS, allocator_rows
from inspector.profile.totals import totals
from inspector.storage.output import write_whole
from inspector.views.profile import plots
from inspector.views.profile import rows as tables
from inspector.views.profile.generation import PHASE_COLUMNS, STEP_COLUMNS, phase_rows
from inspector.views.profile.sections import profile_view
from inspector.views.profile.trace import trace_text

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class Profile(Result[Analysis]):
    """Timings, delegation and memory. `Run.profile` makes one. Every time is in `unit`."""

    def __init__(self, session: Session, analysis: Analysis) -> None:
        super().__init__(profile_view(analysis))
        self._session = session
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
        return list(map(self._view.audience("python").sentence, self._analysis.notes))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each distinct event, in execution order."""
        return profile_frame(self._analysis.rows, tables.EVENT_COLUMNS)

    def by(self, key: str) -> pd.DataFrame:
        """Time in a run by "op", "module", "source", "backend" or "kind", the largest typical time first."""
        return profile_frame(
            totals(self._analysis, key), ("method", key, *STATISTICS, "self", "share", "typical")
        )

    def backend_costs(self, by: str | None = None) -> pd.DataFrame:
        """What backends count or estimate for their operators, or totals by "op", "module" or "source"."""
        return profile_frame(backend_costs(self._analysis, by), cost_columns(by))

    @cached_property
    def delegation(self) -> pd.DataFrame:
        """Each operator on each backend, whether it fell back to a portable kernel, and its cost."""
        return profile_frame(delegation(self._analysis), DELEGATION_COLUMNS)

    @cached_property
    def partitions(self) -> pd.DataFrame:
        """Each delegate call, with the part of it that the backend's events leave unexplained."""
        return profile_frame(partitions(self._analysis), PARTITION_COLUMNS)

    @cached_property
    def memory(self) -> pd.DataFrame:
        """Each planned tensor, with its place and its lifetime."""
        self._require_program()
        return profile_frame(tables.memory_rows(self._analysis), tables.MEMORY_COLUMNS)

    @cached_property
    def arenas(self) -> pd.DataFrame:
        """Each method's planned arenas and the most that is in use at once, in bytes."""
        self._require_program()
        return profile_frame(tables.arena_rows(self._analysis), tables.ARENA_COLUMNS)

    @cached_property
    def allocators(self) -> pd.DataFrame:
        """What the device's allocators handed out, where the dump recorded that."""
        return profile_frame(allocator_rows(self._analysis.files.dumps), ALLOCATOR_COLUMNS)

    @property
    def phases(self) -> pd.DataFrame:
        """A language model's prefill and decode, each with its tokens a second."""
        return profile_frame(phase_rows(self._analysis), PHASE_COLUMNS)

    @property
    def steps(self) -> pd.DataFrame:
        """A language model's runs, each with its position and its time."""
        return profile_frame(self._analysis.steps, STEP_COLUMNS)

    def with_errors(self, diff: Diff | None = None) -> pd.DataFrame:
        """Each instruction's time beside its error in `diff`, which defaults to the run's own."""
        return profile_frame(self._error_rows(diff), tables.ERROR_COLUMNS)

    def compare(self, baseline: Profile, *, by: str = "node", threshold: float = 0.05) -> Comparison:
        """This profile against another, by "node", "module" or "op". A change up to `threshold` is none."""
        if not isinstance(baseline, Profile):
            raise InspectorError(
                f"Cannot compare with a {type(baseline).__name__}. Pass inspector.load(...).profile()."
            )
        return Comparison(compared_times(self._analysis, view_of(baseline).subject, by, threshold))

    def plot(self, view: str = "modules", *, method: str | None = None, diff: Diff | None = None) -> Figure:
        """One of "modules", "timeline", "distribution", "runs", "memory" and "errors"."""
        analysis = self._analysis
        reader = tables.Reader(analysis, self._view.audience("python"))
        timed = {
            "modules": plots.icicle_plot,
            "timeline": plots.timeline_plot,
            "distribution": plots.distribution_plot,
            "runs": plots.runs_plot,
        }
        if view == "errors":
            rows = self._error_rows(diff)
            return as_figure(
                plots.error_plot(reader, [row for row in rows if method in (None, row["method"])])
            )
        if view == "memory":
            self._require_program()
            plans = {plan.method: plan for plan in analysis.memory}
            return as_figure(plots.memory_plot(reader, plans[_one_of(list(plans), method)]))
        if view not in timed:
            raise InspectorError(
                f"There is no view {view!r}. Choose from {', '.join(timed)}, memory, errors."
            )
        return as_figure(timed[view](reader, _one_of(list(analysis.timings.runs), method)))

    def save_trace(self, path: str | os.PathLike[str], *, source: bool = True) -> Path:
        """Writes every run as a trace that Perfetto opens, on request without source paths."""
        return write_whole(path, trace_text(self._analysis, self._view.audience("file", source=source)))

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        diff: Diff | None = None,
        tensors: bool = True,
        source: bool = True,
    ) -> Path:
        """Writes one offline HTML file. With a `diff`, it also shows time against error."""
        errors = () if diff is None else self._error_rows(diff)
        return write_report(profile_view(self._analysis, errors), path, tensors, source)

    def _error_rows(self, diff: Diff | None) -> list[Row]:
        if not self.runs:
            raise InspectorError("There are no timings to set errors beside. Add a dump of a run.")
        diagnosis = self._session.diagnose() if diff is None else view_of(diff).subject
        return tables.error_rows(self._analysis, diagnosis.rows)

    def _require_program(self) -> None:
        if self._analysis.files.program is None:
            raise InspectorError("The memory plan is in the program. Add the .pte or the .bpte that ran.")


def _one_of(methods: Sequence[Any], method: str | None) -> Any:
    """Without a choice, the first."""
    if not methods:
        raise InspectorError("There is no run to plot. Add a dump in which a method was executed.")
    if method is not None and method not in methods:
        raise InspectorError(f"The profile has no method {method!r}. It has: {', '.join(map(str, methods))}.")
    return method or methods[0]
