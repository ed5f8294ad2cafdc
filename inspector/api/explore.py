"""Shows results in the explorer: as a widget, as an HTML report, or as a figure."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.errors import InspectorError
from inspector.views.explorer_report import DEFAULT_BUDGET_MB, report_with_tensors
from inspector.views.explorer_tensors import LiveTensors
from inspector.views.output import write_whole
from inspector_widgets.page import Page
from inspector_widgets.report import report_html
from inspector_widgets.tabs import Tab

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from inspector.api.diff import Diff
    from inspector.api.run import Run
    from inspector_widgets.widget import Explorer


def explore(subject: Run | Diff, *, tabs: Sequence[Tab] = ()) -> Explorer:
    from inspector.api.explore_content import content_of
    from inspector_widgets.widget import Explorer

    page, load = content_of(subject, tabs)
    return Explorer(page, LiveTensors(load) if load else None)


def report(
    subject: Run | Diff,
    path: str | os.PathLike[str],
    *,
    tensors: bool = True,
    source: bool = True,
    tensor_budget_mb: float = DEFAULT_BUDGET_MB,
    tabs: Sequence[Tab] = (),
) -> Path:
    from inspector.api.explore_content import content_of

    if not isinstance(tensor_budget_mb, int | float) or math.isnan(tensor_budget_mb) or tensor_budget_mb < 0:
        raise InspectorError(f"The tensor budget is {tensor_budget_mb!r}. Give megabytes, zero or more.")
    page, load = content_of(subject, tabs)
    if load and tensors:
        return write_whole(path, report_with_tensors(page, load, tensor_budget_mb, source=source))
    return write_whole(path, report_html(page, source=source, values=tensors))


def plot(diff: Diff, *, metric: str = "rel_l2") -> Figure:
    from inspector.views.explorer_page import short_summary, shown_row
    from inspector_widgets.error_figure import METRIC_TITLES, error_figure

    if metric not in METRIC_TITLES:
        raise InspectorError(f"There is no plot of {metric!r}. Choose from {', '.join(METRIC_TITLES)}.")
    rows = [shown_row(diff._diagnosis, row) for row in diff._diagnosis.rows]
    return error_figure(rows, metric, f"{diff.verdict.upper()}  {short_summary(diff._diagnosis)}")


def display(subject: Run | Diff) -> None:
    if _in_notebook():
        explore(subject)._ipython_display_()
    else:
        print(repr(subject))


def explore_tabs(title: str, tabs: Sequence[Tab]) -> Explorer:
    from inspector_widgets.widget import Explorer

    return Explorer(Page(title, tabs=tabs))


def display_tabs(title: str, tabs: Sequence[Tab], text: str | None = None) -> None:
    """`text` is what IPython in a terminal prints instead."""
    if _in_notebook():
        explore_tabs(title, tabs)._ipython_display_()
    else:
        print(text or title)


def report_tabs(
    title: str,
    tabs: Sequence[Tab],
    path: str | os.PathLike[str],
    *,
    tensors: bool = True,
    source: bool = True,
) -> Path:
    return write_whole(path, report_html(Page(title, tabs=tabs), source=source, values=tensors))


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")
