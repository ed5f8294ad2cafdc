"""What all results have in common: they print as text, and display in a notebook as the explorer."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from inspector.errors import InspectorError
from inspector.storage.output import strict_json, write_whole
from inspector.views.explorer.report import DEFAULT_BUDGET_MB, report_with_tensors
from inspector.views.explorer.tensors import LiveTensors
from inspector.views.render.terminal import markdown_text, notes_of, terminal_text
from inspector.views.view import Subject, View
from inspector_widgets.report import report_html

if TYPE_CHECKING:
    from inspector_widgets.widget import Explorer


class Result(Generic[Subject]):
    def __init__(self, view: View[Subject]) -> None:
        self._view = view

    def explore(self) -> Explorer:
        """The explorer, as an ipywidget."""
        from inspector_widgets.widget import Explorer

        shown = self._view.explorable(self._view.audience("python"))
        return Explorer(shown.page, LiveTensors(shown.tensors) if shown.tensors else None)

    def report(self, path: str | os.PathLike[str], *, tensors: bool = True, source: bool = True) -> Path:
        """Writes the explorer as one offline HTML file, on request without tensor values or source text."""
        return write_report(self._view, path, tensors, source)

    def __repr__(self) -> str:
        outline = self._view.outline(self._view.audience("python"))
        return "\n".join([terminal_text(outline), *notes_of(outline)])

    def _ipython_display_(self) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            self.explore().show()
        else:
            print(repr(self))


class ResultWithJson(Result[Subject]):
    def to_dict(self, *, tensors: bool = True, source: bool = True) -> dict[str, Any]:
        """What the command's `--json` writes, on request without tensor values or source paths."""
        return document_of(self._view, tensors, source)


class ResultWithMarkdown(ResultWithJson[Subject]):
    def to_markdown(self, *, tensors: bool = True, source: bool = True) -> str:
        """What the command's `--markdown` writes, on request without tensor values or source paths."""
        return markdown_text(self._view.outline(self._view.audience("file", values=tensors, source=source)))


class ResultWithTensors(Result[Subject]):
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        tensors: bool = True,
        source: bool = True,
        tensor_budget_mb: float = DEFAULT_BUDGET_MB,
    ) -> Path:
        """Writes the explorer as one offline HTML file, with the most suspect tensors that fit the budget."""
        return write_report(self._view, path, tensors, source, tensor_budget_mb)


def view_of(result: Result[Subject]) -> View[Subject]:
    """How the rest of the package gets behind a public object. It is not public itself."""
    return result._view


def document_of(view: View[Any], tensors: bool = True, source: bool = True) -> dict[str, Any]:
    document = view.document(view.audience("file", values=tensors, source=source))
    return {"format_version": 1, **strict_json(document)}


def write_report(
    view: View[Any],
    path: str | os.PathLike[str],
    tensors: bool,
    source: bool,
    budget_mb: float = DEFAULT_BUDGET_MB,
) -> Path:
    if not isinstance(budget_mb, int | float) or not budget_mb >= 0:
        raise InspectorError(f"The tensor budget is {budget_mb!r}. Give megabytes, zero or more.")
    shown = view.explorable(view.audience("file", values=tensors, source=source))
    if shown.tensors and tensors:
        return write_whole(path, report_with_tensors(shown.page, shown.tensors, budget_mb, source=source))
    return write_whole(path, report_html(shown.page, source=source, values=tensors))
