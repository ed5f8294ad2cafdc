"""What `check` and `Run.explain` return."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.api.result import ResultWithMarkdown
from inspector.api.tables import data_frame
from inspector.checking.result import CheckResult
from inspector.views.render.findings import FINDING_COLUMNS, finding_rows

if TYPE_CHECKING:
    import pandas as pd


class Check(ResultWithMarkdown[CheckResult]):
    """All that keeps a model from working. In a notebook it displays with each blocker marked."""

    @property
    def verdict(self) -> str:
        """One of "ready", "blocked" and "inconclusive"."""
        return self._view.subject.verdict

    @property
    def findings(self) -> pd.DataFrame:
        """The blockers first, each with its `phase`, `source` and `remedy`."""
        return data_frame(
            FINDING_COLUMNS, finding_rows(self._view.subject.findings, self._view.audience("python"))
        )
