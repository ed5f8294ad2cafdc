"""`tune`: from a model to a faster or smaller program with the same outputs."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.load import load
from inspector.api.result import ResultWithJson
from inspector.api.run import Run
from inspector.api.tables import data_frame
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.lowering.model_files import load_exported
from inspector.tuning.result import TuningResult
from inspector.tuning.search import Wish
from inspector.tuning.tune import tuned
from inspector.views.render.findings import FINDING_COLUMNS, finding_rows
from inspector.views.render.terminal import markdown_text
from inspector.views.tuning import LINE_COLUMNS, line_rows, tuning_view

if TYPE_CHECKING:
    import pandas as pd


class Tuning(ResultWithJson[TuningResult]):
    """What `tune` returns. In a notebook it displays the table, the frontier and the gain at each line."""

    @property
    def speedup(self) -> float | None:
        """Of the best program over your own, timed once more after the search. `None` on an emulator."""
        return self._view.subject.best.speedup

    @property
    def sqnr_db(self) -> float | None:
        """Of the best program against the float model, on the held-back samples if there are any."""
        return self._view.subject.best.sqnr_db

    @property
    def changes(self) -> list[str]:
        """The names of the changes that the best program has."""
        return list(self._view.subject.changes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each candidate, in the order tried. The first is your own program."""
        columns, rows = self._view.table(self._view.audience("python"))
        counts = ["bytes", "planned_bytes", "partitions", "portable_calls"]
        return data_frame(columns, rows, floats=["speedup", "sqnr_db", "estimated_cycles"], integers=counts)

    @cached_property
    def lines(self) -> pd.DataFrame:
        """One row for each line that a kept rewrite changes, the largest gain first."""
        rows = line_rows(self._view.subject, self._view.audience("python"))
        return data_frame(LINE_COLUMNS, rows, floats=["ms_saved"])

    @property
    def findings(self) -> pd.DataFrame:
        """What to know about the result: what was left untried, and what the program needs of the app."""
        return data_frame(
            FINDING_COLUMNS, finding_rows(self._view.subject.findings, self._view.audience("python"))
        )

    @cached_property
    def best(self) -> Run:
        """A capture of the best program, which is your own where nothing helped. It is made on first use."""
        return load(*self._view.subject.capture_best())

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Writes the best program as model.pte, and export.py, which makes it again without etinspect."""
        folder = Path(out).expanduser()
        self._view.subject.save(folder)
        return folder

    def to_markdown(self, *, tensors: bool = True, source: bool = True) -> str:
        """What the command's `--markdown` writes, on request without tensor values or source paths."""
        outline = self._view.outline(self._view.audience("file", values=tensors, source=source))
        return markdown_text(outline, top=0)


def tune(
    model: Any,
    inputs: Any = None,
    *,
    samples: Any = None,
    sqnr_db: float | None = None,
    goal: str = "time",
    seconds: float = 600,
    threads: int | None = 1,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    **options: Any,
) -> Tuning:
    """Tries rewrites, settings and quantization recipes on a copy of the model, and keeps those that win.

    model, inputs: as for `capture`; or the path of a `.pt2`, which is trusted. `inputs` are timed.
    samples: a list of further inputs. The last third is held back from calibration and the search, and
        checks the result.
    sqnr_db: the least SQNR against the float model. It allows quantization, and needs `samples`. Without
        it, the outputs must stay within rounding.
    goal: "time", "size" (of the files) or "memory" (that the program plans).
    seconds: no candidate is started that is likely to end later. Ctrl-C also keeps the best so far.
    threads: how many the programs are timed with. `None` lets ExecuTorch pick.
    device: where the programs run, as for `capture`. An emulator cannot serve the goal "time".
    options: `partitioner`, `dynamic_shapes` and the others of `capture` for export and lowering.
    """
    subject = load_exported(model) if isinstance(model, str | os.PathLike) else model
    wish, chosen = Wish(goal, sqnr_db, seconds, threads), chosen_device(None, timeout, device)
    return Tuning(tuning_view(tuned(subject, inputs, samples, options, wish, chosen)))
