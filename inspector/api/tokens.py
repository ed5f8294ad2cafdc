"""A language model's tokens, on the device and in the reference."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from inspector.api.result import ResultWithJson
from inspector.api.tables import data_frame
from inspector.tokens.result import TokenComparison
from inspector.views.render.findings import FINDING_COLUMNS, finding_rows

if TYPE_CHECKING:
    import pandas as pd


class Tokens(ResultWithJson[TokenComparison]):
    """What `Run.tokens` returns."""

    @property
    def first_difference(self) -> int | None:
        """The first position at which the device's best token is not the reference's."""
        first = self._view.subject.first_difference
        return None if first is None else first.position

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each position whose logits the program returns."""
        return data_frame(*self._view.table(self._view.audience("python")))

    @property
    def findings(self) -> pd.DataFrame:
        """The diff's findings, and what the first difference means. Its `rows` are those of `table`."""
        return data_frame(
            FINDING_COLUMNS, finding_rows(self._view.subject.findings, self._view.audience("python"))
        )
