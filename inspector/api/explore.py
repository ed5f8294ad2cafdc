"""Shows results in the explorer: as a widget, as an HTML report, or as a figure."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.views.output import write_whole
from inspector_widgets.page import Page
from inspector_widgets.report import report_html
from inspector_widgets.tabs import Tab

if TYPE_CHECKING:
    from inspector_widgets.widget import Explorer


def explore_tabs(title: str, tabs: Sequence[Tab]) -> Explorer:
    from inspector_widgets.widget import Explorer

    return Explorer(Page(title, tabs=tabs))


def display_tabs(title: str, tabs: Sequence[Tab]) -> None:
    explore_tabs(title, tabs)._ipython_display_()


def report_tabs(
    title: str,
    tabs: Sequence[Tab],
    path: str | os.PathLike[str],
    *,
    tensors: bool = True,
    source: bool = True,
) -> Path:
    return write_whole(path, report_html(Page(title, tabs=tabs), source=source, values=tensors))
