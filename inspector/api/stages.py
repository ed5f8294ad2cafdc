"""In which step a difference arose."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.result import ResultWithJson
from inspector.api.tables import data_frame
from inspector.stages.result import CULPRIT_COLUMNS, STEP_COLUMNS, StageComparison
from inspector.views.render.findings import FINDING_COLUMNS

if TYPE_CHECKING:
    import pandas as pd


class Stages(ResultWithJson[StageComparison]):
    """What `Run.stages` returns."""

    @property
    def verdict(self) -> str:
        """One of "match", "diverged" and "inconclusive". What quantizing costs is no divergence."""
        return self._view.subject.verdict

    @property
    def notes(self) -> list[str]:
        return list(self._document["notes"])

    @property
    def findings(self) -> pd.DataFrame:
        """The most important first. Their `rows` are those of `table`."""
        return data_frame(FINDING_COLUMNS, self._document["findings"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each step from one graph to the next, or to the device."""
        return data_frame(STEP_COLUMNS, self._document["rows"], floats=["rel_l2", "sqnr_db"])

    @cached_property
    def culprits(self) -> pd.DataFrame:
        """The nodes to blame, step by step."""
        return data_frame(CULPRIT_COLUMNS, self._document["culprits"], floats=["own_rel_l2", "allowance"])

    @cached_property
    def _document(self) -> dict[str, Any]:
        return self._view.document(self._view.audience("python"))
