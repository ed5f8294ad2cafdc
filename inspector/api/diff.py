"""The result of comparing a device's tensors with the graph."""

from __future__ import annotations

import operator
from dataclasses import asdict, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from inspector.api.explorer import explore
from inspector.api.result import ResultWithMarkdown, ResultWithTensors
from inspector.api.session import Session
from inspector.api.tables import data_frame
from inspector.diff.result import CaseRow, Diagnosis, Row, Tensors
from inspector.errors import InspectorError
from inspector.views.diff import diff_view, notes_of
from inspector.views.explorer.page import shown_row
from inspector.views.render.findings import FINDING_COLUMNS, finding_rows
from inspector_widgets.error_chart import error_figure, metrics

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


def _columns_of_type(record: type, prefix: str) -> list[str]:
    return [each.name for each in fields(record) if each.repr and str(each.type).startswith(prefix)]


class Diff(ResultWithMarkdown[Diagnosis], ResultWithTensors[Diagnosis]):
    """What `Run.diff` returns."""

    def __init__(self, session: Session, diagnosis: Diagnosis) -> None:
        super().__init__(replace(diff_view(diagnosis), explorer=partial(explore, session, diagnosis)))
        self._diagnosis = diagnosis
        self._audience = self._view.audience("python")

    @property
    def verdict(self) -> str:
        """One of "match", "diverged" and "inconclusive"."""
        return self._diagnosis.verdict

    @property
    def summary(self) -> str:
        """The verdict in a sentence."""
        return self._audience.sentence(self._diagnosis.summary)

    @property
    def notes(self) -> list[str]:
        """What was not checked and why, and what else may be wrong."""
        return [self._audience.sentence(each) for each in notes_of(self._diagnosis)]

    @property
    def findings(self) -> pd.DataFrame:
        """All that was found, the most important first, each with its cause and its rows."""
        return data_frame(FINDING_COLUMNS, finding_rows(self._diagnosis.findings, self._audience))

    @property
    def checked(self) -> int:
        """How many of the `total` tensors were judged."""
        return self._diagnosis.checked

    @property
    def sensitivity(self) -> float | None:
        """The largest own error, as relative L2, that a checked tensor could have had and passed."""
        return self._diagnosis.sensitivity

    @property
    def total(self) -> int:
        return len(self._diagnosis.rows)

    @property
    def inputs(self) -> dict[int, str]:
        """For each run, where the inputs of its reference came from."""
        return {run: self._audience.clause(origin) for run, origin in self._diagnosis.inputs.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each logged tensor, in execution order."""
        diagnosis = self._diagnosis
        custom = diagnosis.rows[0].custom if diagnosis.rows else ()
        floats = [*_columns_of_type(Row, "float"), *custom]
        return data_frame(
            *self._view.table(self._audience), floats=floats, integers=_columns_of_type(Row, "int")
        )

    @property
    def culprits(self) -> pd.DataFrame:
        """The rows of `table` to blame, each faulty place once, by how far it moves the outputs."""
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
        rows = self._diagnosis.rows
        known = metrics(list(rows[0].custom) if rows else [])
        if metric not in known:
            raise InspectorError(f"There is no plot of {metric!r}. Choose from {', '.join(known)}.")
        summary = replace(self._audience, folders=False).sentence(self._diagnosis.summary)
        title = f"{self.verdict.upper()}  {summary}"
        return error_figure([shown_row(row, self._audience) for row in rows], known[metric], title)
