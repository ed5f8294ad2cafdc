"""One run against another: two builds, devices or backends."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.api.profile import Profile, as_figure, table_of
from inspector.profile.analysis import Row
from inspector.profile.comparison import JUDGED_COLUMNS, PART_COLUMNS, TimeComparison
from inspector.views.profile_text import comparison_text
from inspector.views.text import printable

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from inspector_widgets.tabs import Tab


class Comparison:
    """`Profile.compare` makes one. Times are medians over runs, in the unit of the profile compared."""

    def __init__(self, profile: Profile, baseline: Profile, times: TimeComparison) -> None:
        self._profile = profile
        self._baseline = baseline
        self._times = times

    @property
    def verdict(self) -> str:
        """Of the whole runs: "slower", "faster", "same", "within noise" or "inconclusive"."""
        return self._times.verdict

    @property
    def notes(self) -> list[str]:
        return list(self._times.notes)

    @cached_property
    def methods(self) -> pd.DataFrame:
        """Each method's whole run."""
        return table_of(self._times.methods, ("method", *JUDGED_COLUMNS))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each part of the model that both sides timed apart, the largest change first."""
        return table_of(self._times.rows, PART_COLUMNS)

    @cached_property
    def tensors(self) -> pd.DataFrame:
        """Each tensor that both sides logged, against the baseline's. Needs their records and buffers."""
        from inspector.diff.run_against_run import COLUMNS

        return table_of(self._tensor_rows, COLUMNS)

    def plot(self) -> Figure:
        from inspector.views.profile_plots import comparison_plot

        return as_figure(comparison_plot(self._profile._analysis, self._times))

    def report(self, path: str | os.PathLike[str], *, source: bool = True) -> Path:
        """Writes one offline HTML file."""
        from inspector.api.explore import report_tabs

        return report_tabs(self._profile._title, self._tabs(), path, source=source)

    def __repr__(self) -> str:
        notes = (f"  {printable(note)}" for note in self.notes)
        return "\n".join([comparison_text(self._profile._analysis, self._times), *notes])

    def _ipython_display_(self) -> None:
        from inspector.api.explore import display_tabs

        display_tabs(self._profile._title, self._tabs(), repr(self))

    @cached_property
    def _tensor_rows(self) -> list[Row]:
        from inspector.diff.run_against_run import compare_tensors

        ours, theirs = self._profile._run, self._baseline._run
        return compare_tensors(ours._files, theirs._files, self._profile._method)

    def _tabs(self) -> list[Tab]:
        from inspector.views.profile_tab import comparison_tab

        # Tensors are compared only on request, because that loads torch.
        tensors = self.__dict__.get("_tensor_rows", ())
        return [comparison_tab(self._profile._analysis, self._times, tensors), self._profile._tab()]
