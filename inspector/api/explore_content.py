"""Gathers the most that the explorer can show for the files at hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from inspector.api.diff import Diff
from inspector.api.run import Run
from inspector.errors import InspectorError
from inspector.views.explorer_page import diagnosis_page, instructions_page, load_details
from inspector.views.explorer_tensors import LoadDetails
from inspector_widgets.page import Page
from inspector_widgets.tabs import Tab, Text


def content_of(subject: Run | Diff, tabs: Sequence[Tab] = ()) -> tuple[Page, LoadDetails | None]:
    run = subject._run if isinstance(subject, Diff) else subject
    diff, obstacle = (subject, "") if isinstance(subject, Diff) else _diff_or_obstacle(subject)
    paths = [name for _, name in run._files.names()]
    page = Page(", ".join(PurePath(path).name for path in paths), notes=[obstacle], paths=paths)
    if diff is not None:
        page = diagnosis_page(page, diff._diagnosis)
    elif run._files.record is not None:
        page = instructions_page(page, run._instructions, run._methods)
    page = replace(page, tabs=[*page.tabs, *_standard_tabs(run, diff), *tabs])
    return page, None if diff is None else partial(load_details, diff._diagnosis)


def _diff_or_obstacle(run: Run) -> tuple[Diff | None, str]:
    """The error's message says which file is missing, or what is wrong with one."""
    try:
        if not run._files.traced_dumps and run._files.record and run._files.dumps:
            return (
                None,
                "The dump has timings and no tensors. A run with a debug buffer would add each node's error.",
            )
        return run.diff(), ""
    except InspectorError as error:
        return None, str(error)


def _standard_tabs(run: Run, diff: Diff | None) -> list[Tab]:
    if not run._files.dumps and run._files.program is None:
        return []
    try:
        profile = run.profile()
        return [profile._tab(diff if profile.runs else None)]
    except InspectorError as error:
        return [Tab("Profile", [Text([str(error)], tone="warning")])]
