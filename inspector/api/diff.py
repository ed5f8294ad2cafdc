"""The result of comparing a device's tensors with the graph."""

from __future__ import annotations

import operator
import os
from dataclasses import asdict, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.tables import data_frame
from inspector.diff.result import CaseRow, Diagnosis, Row, Tensors
from inspector.errors import InspectorError
from inspector.views.diff_files import diff_document, diff_markdown, row_values
from inspector.views.diff_text import diff_text, notes_of
from inspector.views.findings import FINDING_COLUMNS, finding_rows
from inspector.views.wording import Wording

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from inspector.api.run import Run
    from inspector_widgets.widget import Explorer


def _columns_of_type(record: type, prefix: str) -> list[str]:
    return [each.name for each in fields(record) if str(each.type).startswith(prefix)]


class Diff:
    """What `Run.diff` returns. In a notebook it displays as the explorer."""

    def __init__(self, run: Run, diagnosis: Diagnosis) -> None:
        self._run = run
        self._diagnosis = diagnosis

    @property
    def verdict(self) -> str:
        """One of "match", "diverged" and "inconclusive"."""
        return self._diagnosis.verdict

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        return Wording().sentence(self._diagnosis.summary)

    @property
    def notes(self) -> list[str]:
        """What was not checked and why, and what else may be wrong."""
        return [Wording().sentence(each) for each in notes_of(self._diagnosis)]

    @property
    def findings(self) -> pd.DataFrame:
        """All that was found, the most important first, each with its cause and its rows."""
        return data_frame(FINDING_COLUMNS, finding_rows(self._diagnosis.findings, Wording()))

    @property
    def checked(self) -> int:
        """How many of the `total` tensors were judged."""
        return self._diagnosis.checked

    @property
    def total(self) -> int:
        return len(self._diagnosis.rows)

    @property
    def inputs(self) -> dict[int, str]:
        """For each run, where the inputs of its reference came from."""
        return {run: Wording().clause(origin) for run, origin in self._diagnosis.inputs.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each logged tensor, in execution order."""
        diagnosis = self._diagnosis
        custom = diagnosis.rows[0].custom if diagnosis.rows else ()
        floats = [*_columns_of_type(Row, "float"), *custom]
        return data_frame(diagnosis.columns, self._rows, floats=floats, integers=_columns_of_type(Row, "int"))

    @property
    def culprits(self) -> pd.DataFrame:
        """The rows of `table` to blame, the worst first, each faulty place once."""
        return self.table.loc[list(self._diagnosis.culprits)]

    @property
    def cases(self) -> pd.DataFrame:
        """Pass or fail for each test case, the worst first. Empty where the files have none."""
        return data_frame(
            [each.name for each in fields(CaseRow)],
            map(asdict, self._diagnosis.cases),
            floats=_columns_of_type(CaseRow, "float"),
            integers=_columns_of_type(CaseRow, "int"),
        )

    def tensors(self, row: Any) -> Tensors:
        """A row's `.device`, `.reference` and `.own_reference` tensors, by replaying up to it.

        `row` is an index of `table`, or one of its rows.
        """
        number = operator.index(getattr(row, "Index", getattr(row, "name", row)))
        if not -self.total <= number < self.total:
            raise InspectorError(f"There is no row {number}. The table has {self.total}.")
        return next(self._diagnosis.tensors([number % self.total]))[1]

    def plot(self, *, metric: str = "rel_l2") -> Figure:
        """Own and accumulated error in execution order."""
        from inspector.api.explore import plot

        return plot(self, metric=metric)

    def explore(self) -> Explorer:
        """The explorer, as an ipywidget."""
        from inspector.api.explore import explore

        return explore(self)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        tensors: bool = True,
        source: bool = True,
        tensor_budget_mb: float = 6.0,
    ) -> Path:
        """Writes the explorer as one offline HTML file, on request without tensor values or source text."""
        from inspector.api.explore import report

        return report(self, path, tensors=tensors, source=source, tensor_budget_mb=tensor_budget_mb)

    def to_dict(self) -> dict[str, Any]:
        """What `etinspect diff --json` writes."""
        return diff_document(self._diagnosis, Wording())

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return diff_markdown(self._diagnosis, Wording())

    def __repr__(self) -> str:
        return diff_text(self._diagnosis, Wording("python"))

    def _ipython_display_(self) -> None:
        from inspector.api.explore import display

        display(self)

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return [row_values(row, Wording()) for row in self._diagnosis.rows]
