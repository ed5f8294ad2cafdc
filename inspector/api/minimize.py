"""`minimize`, and what it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.first_fault import unreproduced
from inspector.api.load import files_of
from inspector.api.result import ResultWithJson
from inspector.api.run import Run
from inspector.api.tables import data_frame
from inspector.device.choose import chosen_device
from inspector.device.interface import DEFAULT_TIMEOUT
from inspector.device.user_runner import Runner
from inspector.findings import FilePath, ranked, remark
from inspector.lowering.model_files import is_offered_as_exported, load_exported
from inspector.lowering.prepare import explained
from inspector.lowering.quiet import quietly
from inspector.minimizer.minimize import minimized
from inspector.minimizer.reproduction import reproduction, reproduction_folder
from inspector.minimizer.result import CULPRIT_COLUMNS, EXPOSED_COLUMNS, TRIAL_COLUMNS, SearchResult
from inspector.minimizer.search import Settings
from inspector.minimizer.trials import PASS, Subgraph
from inspector.numerics.tolerance import Tolerance
from inspector.views.minimizer import bug_report, search_view
from inspector.views.render.findings import FINDING_COLUMNS

if TYPE_CHECKING:
    import pandas as pd


def minimize(
    model: Any,
    inputs: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    find_all: bool = False,
    strategy: str = "bisect",
    expose: bool | str | Sequence[str] = True,
    accumulate: bool = False,
    skip: str | Sequence[str] = (),
    start: str | None = None,
    end: str | None = None,
    tolerance: Tolerance | None = None,
    precision: str | None = None,
    runner: Runner | None = None,
    device: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    on_failure: Callable[[Subgraph], Any] | None = None,
    **options: Any,
) -> Minimized:
    """Searches for the smallest subgraph that still fails once it is lowered and run.

    model: what `capture` takes; a `Run`; or the path of a `.pt2`, which is trusted, or of an ETRecord.
    inputs: as for `capture`. The runs are searched in order, up to the first that fails.
    out: the folder for the reproduction.
    find_all: go on after the first culprit.
    device: where the program runs: "host", "qemu:CPU", "ssh://[user@]host[:port]", "adb" or "adb:SERIAL".
    options: `partitioner`, `lower`, `quantizer` and the others of `capture` for export and lowering.

    docs/minimizer.md has the rest. An interrupt returns the best so far.
    """
    exposed = [expose] if isinstance(expose, str) else expose
    skipped = [skip] if isinstance(skip, str) else skip
    settings = Settings(
        strategy, find_all, exposed, on_failure, accumulate, skipped, start, end, tolerance, precision
    )
    if out is not None:
        reproduction_folder(out)
    subject, target = _opened(model), chosen_device(runner, timeout, device)
    found = minimized(subject, inputs, options, settings, target, partial(unreproduced, subject))
    result = Minimized(search_view(found))
    if out is not None:
        result.save(out)
    return result


def _opened(model: Any) -> Any:
    is_path = isinstance(model, str | os.PathLike)
    if is_path and is_offered_as_exported(model):
        return load_exported(model)
    return files_of(model) if is_path or isinstance(model, Run) else model


class Minimized(ResultWithJson[SearchResult]):
    """The smallest failing subgraphs, and the search for them. In a notebook it displays as the explorer."""

    @property
    def verdict(self) -> str:
        return self._view.subject.verdict

    @property
    def notes(self) -> list[str]:
        return list(self._in_words("notes"))

    @property
    def lowerings(self) -> int:
        return len(self._view.subject.trials)

    @property
    def exposing_changed_result(self) -> bool | None:
        return self._view.subject.search.exposing_changed_result

    @property
    def findings(self) -> pd.DataFrame:
        """The most important first. Their `rows` are those of `culprits`."""
        return data_frame(FINDING_COLUMNS, self._in_words("findings"))

    @property
    def culprits(self) -> pd.DataFrame:
        return data_frame(CULPRIT_COLUMNS, self._in_words("culprits"))

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each lowering. `spans` are ranges of positions among the graph's operators."""
        return data_frame(TRIAL_COLUMNS, self._in_words("trials"))

    @property
    def exposed(self) -> pd.DataFrame:
        """Each inner value that was exposed, against a replay from the device's values before it."""
        return data_frame(EXPOSED_COLUMNS, self._in_words("exposed"))

    @property
    def nodes_to_keep_off(self) -> list[str]:
        """For `inspector.keep_off`."""
        return self._view.subject.nodes_to_keep_off

    @property
    def keeping_off_helps(self) -> bool | None:
        """Whether the model matched with those nodes kept off the backend. `None` if not tried."""
        tried = self._view.subject.search.workaround
        return tried.kind == PASS if tried else None

    def save(self, out: str | os.PathLike[str], *, source: bool = True) -> Path:
        """Writes the first culprit's reproduction, and further ones to the subfolders `culprit_N`.

        It needs the weights. With `source=False` it holds no source line, path or code of yours.
        """
        result, folder, contents = self._view.subject, reproduction_folder(out), dict[str, bytes]()
        if not result.failing and folder.has_contents():
            kept = remark("reproduction_kept", folder=FilePath(str(folder.path)))
            self._view = search_view(replace(result, findings=ranked([*result.findings, kept])))
            return folder.path
        document = self.to_dict(source=source)
        with quietly(), explained("Writing the reproduction"):
            for index, (trial, row) in enumerate(zip(result.failing, document["culprits"], strict=True)):
                report = partial(bug_report, row | {"rel_l2": result.culprits[index]["rel_l2"]})
                files = reproduction(result.search.bench, trial, result.recipe, report, source=source)
                subfolder = f"culprit_{index + 1}/" if index else ""
                contents |= {subfolder + name: each for name, each in files.items()}
        folder.check(contents)
        folder.write(contents, {"format": "etinspect.reproduction", **document})
        self._view = search_view(result, folder.path)
        return folder.path

    def _in_words(self, key: str) -> Any:
        return self._view.document(self._view.audience("python"))[key]
