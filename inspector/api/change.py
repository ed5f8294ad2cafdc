"""`compare`: what changed between two builds."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.load import load
from inspector.api.result import ResultWithMarkdown, view_of
from inspector.api.run import Run
from inspector.api.tables import data_frame
from inspector.comparison.builds import Build
from inspector.comparison.gate import compare_builds
from inspector.comparison.result import ASPECT_COLUMNS, LAYER_COLUMNS, PART_COLUMNS, BuildChange, Thresholds
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.views.change.page import change_view, layer_rows, part_rows
from inspector.views.render.findings import FINDING_COLUMNS, finding_rows

if TYPE_CHECKING:
    import pandas as pd


class Change(ResultWithMarkdown[BuildChange]):
    """What `inspector.compare` returns."""

    @property
    def verdict(self) -> str:
        """One of "pass", "fail" and "inconclusive"."""
        return self._view.subject.verdict

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each aspect of each method, with its old and new figure and its status."""
        rows = (each.as_row() for each in self._view.subject.aspects)
        return data_frame(ASPECT_COLUMNS, rows, floats=["old", "new"])

    @cached_property
    def layers(self) -> pd.DataFrame:
        """Each layer that changed and how, in execution order."""
        rows = layer_rows(self._view.subject, self._view.audience("python"))
        return data_frame(LAYER_COLUMNS, rows, integers=["instruction"])

    @cached_property
    def parts(self) -> pd.DataFrame:
        """The modules and kernels behind each difference in time, size, memory and kernels."""
        return data_frame(PART_COLUMNS, part_rows(self._view.subject, self._view.audience("python")))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What was found, the most important first."""
        rows = finding_rows(self._view.subject.findings, self._view.audience("python"))
        return data_frame(FINDING_COLUMNS, rows)


def compare(
    new: Any,
    old: Any,
    inputs: Any = None,
    device: str | None = None,
    *,
    max_error: float | None = None,
    max_time: float = Thresholds.max_time,
    max_size: float = Thresholds.max_size,
    max_memory: float = Thresholds.max_memory,
    seconds: float = Thresholds.seconds,
    threads: int | None = Thresholds.threads,
    timeout: float = DEFAULT_TIMEOUT,
) -> Change:
    """Says whether anything got worse from the old build to the new one, and where. This runs both programs.

    new, old: each a `Run`, a folder, a `.pte`, or a list of what `load` takes.
    inputs: in any form that `load` takes. By default those that the files hold.
    device: where the programs run: "host", "qemu:CPU", "ssh://[user@]host[:port]", "adb" or "adb:SERIAL".
    max_error: the relative error by which outputs may change, such as 0.01. By default only rounding.
    max_time, max_size, max_memory: by how many percent each may grow.
    seconds: how long timing may take. 0 leaves the time out.
    threads: for timing. `None` lets ExecuTorch pick.
    """
    limits = Thresholds(max_error, max_time, max_size, max_memory, seconds, threads)
    target = chosen_device(None, timeout, device)
    return Change(change_view(compare_builds(_build_of(new), _build_of(old), inputs, target, limits)))


def _build_of(given: Any) -> Build:
    run = (
        given if isinstance(given, Run) else load(*given) if isinstance(given, list | tuple) else load(given)
    )
    session = view_of(run).subject
    return Build(session.files, session.methods)
