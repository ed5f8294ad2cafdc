"""A data set's scores at every stage."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.result import ResultWithJson
from inspector.api.run import Run
from inspector.api.tables import data_frame
from inspector.sweeps.result import SCORE_COLUMNS, SweepResult
from inspector.views.sweep import sweep_notes
from inspector.views.view import View

if TYPE_CHECKING:
    import pandas as pd


class Sweep(ResultWithJson[SweepResult]):
    """What `inspector.sweep` returns."""

    def __init__(self, view: View[SweepResult], trace: Callable[[Any], Run]) -> None:
        super().__init__(view)
        self._trace = trace

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By stage: the mean score, its change from the first stage, and their 95% confidence intervals."""
        return data_frame(SCORE_COLUMNS, map(vars, self._view.subject.scores)).set_index("stage")

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each sample, with its score at each stage."""
        floats = [*self._view.subject.stages, "sqnr_db"]
        return data_frame(*self._view.table(self._view.audience("python")), floats=floats)

    @property
    def complete(self) -> bool:
        """False after an interrupt, or when the executor broke. The tables then hold what was done."""
        return self._view.subject.stop is None

    @property
    def notes(self) -> list[str]:
        return list(map(self._view.audience("python").sentence, sweep_notes(self._view.subject)))

    def worst(self, out: str | os.PathLike[str] | None = None) -> Run:
        """Traces the sample that lost most, on this machine's runtime. `out` is a folder to keep it in."""
        return self._trace(out)
