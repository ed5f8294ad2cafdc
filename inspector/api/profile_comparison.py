"""One run against another: two builds, devices or backends."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.result import Result
from inspector.api.tables import as_figure, profile_frame
from inspector.comparison.renames import renames_between
from inspector.comparison.result import ComparedTensors
from inspector.findings import ranked
from inspector.profile.analysis import Analysis
from inspector.profile.comparison import JUDGED_COLUMNS, PART_COLUMNS, TimeComparison, compare
from inspector.views.profile.comparison import comparison_outline
from inspector.views.profile.plots import comparison_plot
from inspector.views.profile.rows import Reader
from inspector.views.profile.sections import profile_view
from inspector.views.render.audience import Audience
from inspector.views.render.findings import finding_rows
from inspector.views.view import Explorable, View
from inspector_widgets.page import Page
from inspector_widgets.sections import Tab

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


def compared_times(current: Analysis, baseline: Analysis, by: str, threshold: float) -> TimeComparison:
    return compare(current, baseline, by, threshold, renames_between(current.methods, baseline.methods))


def compared_tensors(times: TimeComparison) -> ComparedTensors:
    from inspector.comparison.builds import Build
    from inspector.comparison.gate import logged_output_aspects
    from inspector.comparison.tensors import compare_tensors, first_parting

    new, old = (Build(side.files, side.methods) for side in (times.current, times.baseline))
    rows = compare_tensors(new.files, old.files, times.current.method)
    outputs = logged_output_aspects(new, old, times.current.method)
    return ComparedTensors(
        rows, ranked([*(f for each in outputs for f in each.findings), *first_parting(rows)])
    )


def comparison_view(
    times: TimeComparison, current: View[Analysis], tensors: Callable[[], ComparedTensors | None]
) -> View[TimeComparison]:
    """`tensors` gives the compared tensors if the user has asked for them, since that loads torch."""

    def outline(audience: Audience) -> Page:
        return comparison_outline(times, tensors(), audience)

    def document(audience: Audience) -> dict[str, Any]:
        compared = {key: getattr(times, key) for key in ("verdict", "by", "threshold", "methods")}
        compared["baseline"] = Reader(times.current, audience).name(times.baseline, folders=True)
        compared |= {
            "notes": list(map(audience.sentence, times.notes)),
            "rows": list(map(audience.row, times.rows)),
        }
        if found := tensors():
            compared["tensors"] = list(map(audience.row, found.rows))
            compared["findings"] = finding_rows(found.findings, audience)
        return current.document(audience) | {"comparison": compared}

    def explorer(audience: Audience) -> Explorable:
        page = outline(audience)
        tabs = [
            Tab("Comparison", lambda: page.sections),
            Tab("Profile", lambda: current.outline(audience).sections),
            Tab("Baseline", lambda: profile_view(times.baseline).outline(audience).sections),
        ]
        return Explorable(replace(page, sections=(), tabs=tabs))

    return View(
        times,
        outline,
        document,
        lambda to: (PART_COLUMNS, map(to.row, times.rows)),
        explorer,
        current.methods,
    )


class Comparison(Result[TimeComparison]):
    """`Profile.compare` makes one. Times are medians over runs, in the unit of the profile compared."""

    def __init__(self, times: TimeComparison) -> None:
        self._times = times
        self._tensors: ComparedTensors | None = None
        super().__init__(comparison_view(times, profile_view(times.current), lambda: self._tensors))

    @property
    def verdict(self) -> str:
        """Of the whole runs: "slower", "faster", "same", "within noise" or "inconclusive"."""
        return self._times.verdict

    @property
    def notes(self) -> list[str]:
        """What to know about the comparison, and about each side."""
        return list(map(Audience("python").sentence, self._times.notes))

    @cached_property
    def methods(self) -> pd.DataFrame:
        """Each method's whole run."""
        return profile_frame(self._times.methods, ("method", *JUDGED_COLUMNS))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each part of the model that both sides timed apart, the largest change first."""
        return profile_frame(self._times.rows, PART_COLUMNS)

    @cached_property
    def tensors(self) -> pd.DataFrame:
        """Each tensor that both sides logged, against the baseline's. Needs their records and buffers."""
        from inspector.comparison.tensors import COLUMNS

        self._tensors = compared_tensors(self._times)
        return profile_frame(self._tensors.rows, COLUMNS)

    def plot(self) -> Figure:
        return as_figure(
            comparison_plot(Reader(self._times.current, self._view.audience("python")), self._times)
        )
