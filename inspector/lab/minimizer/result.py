"""What `minimize` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.explore import display_tabs, explore_tabs, report_tabs
from inspector.api.tables import data_frame
from inspector.ir.origin import common_module
from inspector.lab.minimizer.dissection import Dissection, Unit
from inspector.lab.minimizer.reproduction import NAMES, Recipe, reproduction
from inspector.lab.minimizer.search import Search
from inspector.lab.minimizer.trials import PASS, Trial
from inspector.lab.own_folder import OwnFolder
from inspector.lab.prepare import explained
from inspector.lab.quiet import quietly
from inspector.views.minimize_tab import search_tab
from inspector.views.minimize_text import minimize_text
from inspector.views.output import strict_json

if TYPE_CHECKING:
    import pandas as pd

    from inspector_widgets.widget import Explorer

_PLACE = ("aten_nodes", "op", "module", "source")
_CULPRIT = (*_PLACE, "method", "run", "kind", "message", "rel_l2", "allowance", "minimal")
_TRIAL = (
    "run",
    "purpose",
    "outcome",
    "nodes",
    "spans",
    "first",
    "last",
    "rel_l2",
    "allowance",
    "seconds",
    "message",
)
_EXPOSED = (*_PLACE, "value", "status", "own_rel_l2", "allowance", "finding")
_TITLE = "Minimizer"


def reproduction_folder(out: str | os.PathLike[str]) -> OwnFolder:
    folder = OwnFolder(Path(out).expanduser(), "reproduction.json", "minimize")
    folder.check(NAMES)
    return folder


def place(dissection: Dissection, units: Sequence[Unit]) -> dict[str, Any]:
    """Several operators have a source line only where they share it."""
    origins = [dissection.origin(node) for unit in units for node in unit.operators]
    sources = {each.source for each in origins}
    return {
        "aten_nodes": dissection.names(units),
        "op": ", ".join(dict.fromkeys(each.aten_op for each in origins)),
        "module": common_module([each.module for each in origins]),
        "source": origins[-1].source if len(sources) == 1 or len(origins) == 2 else None,
    }


def trial_row(dissection: Dissection, trial: Trial, run: int) -> dict[str, Any]:
    spans: list[list[int]] = []
    for unit in trial.units:
        if spans and spans[-1][1] == unit.index - 1:
            spans[-1][1] = unit.index
        else:
            spans.append([unit.index] * 2)
    names = dissection.names(trial.units) or [""]
    figures = (run, trial.purpose, trial.kind, len(trial.units), spans, names[0], names[-1])
    return dict(zip(_TRIAL, (*figures, *_error(trial).values(), trial.seconds, trial.message), strict=True))


def _error(trial: Trial) -> dict[str, float | None]:
    return {name: getattr(trial.worst, name, None) for name in ("rel_l2", "allowance")}


class Minimized:
    """The smallest failing subgraphs, and the search for them. In a notebook it displays as the explorer."""

    def __init__(
        self, searches: Sequence[Search], trials: list[dict[str, Any]], recipe: Recipe, interrupted: bool
    ) -> None:
        self._recipe, self._trials = recipe, trials
        self._search = search = searches[-1]
        self._run = len(searches) - 1
        self._found = [*search.culprits, *filter(None, [search.best])]
        doubts = [doubt for each in searches for doubt in each.doubts]
        self.verdict = "diverged" if self._found else "inconclusive" if doubts or interrupted else "match"
        self.lowerings = len(trials)
        self.exposing_changed_result = search.exposing_changed_result
        self.notes = list(dict.fromkeys([*doubts, *(note for each in searches for note in each.notes)]))
        self.notes += ["The search was interrupted. This is the best so far."] * interrupted
        if self._found and recipe.problem:
            self.notes.append(
                f"The script runs the saved program and cannot lower it again: {recipe.problem}."
            )

    @property
    def culprits(self) -> pd.DataFrame:
        return data_frame(_CULPRIT, self._culprit_rows())

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each lowering. `spans` are ranges of positions among the graph's operators."""
        return data_frame(_TRIAL, self._trials)

    @property
    def exposed(self) -> pd.DataFrame:
        """Each inner value that was exposed, against a replay from the device's values before it."""
        return data_frame(_EXPOSED, self._exposed_rows())

    @property
    def nodes_to_keep_off(self) -> list[str]:
        """For `inspector.keep_off`."""
        nodes = [node for trial in self._search.culprits for unit in trial.units for node in unit.operators]
        return list(dict.fromkeys(self._search.dissection.label(node).root for node in nodes))

    @property
    def keeping_off_helps(self) -> bool | None:
        """Whether the model matched with those nodes kept off the backend. `None` if not tried."""
        tried = self._search.way_round
        return tried.kind == PASS if tried else None

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Writes the first culprit's reproduction, and further ones to the subfolders `culprit_N`."""
        folder, contents = reproduction_folder(out), dict[str, bytes]()
        with quietly(), explained("Writing the reproduction"):
            for index, (trial, row) in enumerate(zip(self._found, self._culprit_rows(), strict=True)):
                files = reproduction(self._search.bench, trial, row, self._recipe)
                contents |= {
                    f"culprit_{index + 1}/" * (index > 0) + name: each for name, each in files.items()
                }
        folder.check(contents)
        folder.write(contents, {"format": "etinspect.reproduction", **strict_json(self.to_dict())})
        return folder.path

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        tried = self._search.way_round
        way_round = tried and {"nodes": self.nodes_to_keep_off, "outcome": tried.kind}
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "lowerings": self.lowerings,
            "culprits": self._culprit_rows(),
            "nodes": len(self._search.units),
            "notes": self.notes,
            "keep_off": way_round,
            "exposing_changed_result": self.exposing_changed_result,
            "exposed": self._exposed_rows(),
            "trials": self._trials,
        }

    def explore(self) -> Explorer:
        return explore_tabs(_TITLE, [search_tab(self.to_dict())])

    def report(self, path: str | os.PathLike[str], *, tensors: bool = True, source: bool = True) -> Path:
        """Writes the search as one offline HTML file."""
        return report_tabs(_TITLE, [search_tab(self.to_dict())], path, tensors=tensors, source=source)

    def __repr__(self) -> str:
        return minimize_text(self.to_dict())

    def _ipython_display_(self) -> None:
        display_tabs(_TITLE, [search_tab(self.to_dict())], repr(self))

    def _culprit_rows(self) -> list[dict[str, Any]]:
        search = self._search
        return [
            place(search.dissection, trial.units)
            | {"method": search.dissection.subject.method, "run": self._run}
            | {"kind": trial.kind, "message": trial.message, **_error(trial)}
            | {"minimal": trial is not search.best and not trial.is_as_exported}
            for trial in self._found
        ]

    def _exposed_rows(self) -> list[dict[str, Any]]:
        dissection = self._search.dissection
        makers = {value: unit for unit in dissection.units for value in unit.outputs}
        return [
            place(dissection, [makers[each.value]])
            | {
                "value": each.value,
                "own_rel_l2": each.rel_l2,
                "allowance": each.allowance,
                "finding": each.finding,
            }
            | {"status": "fail" if each.failed else "unchecked" if each.rel_l2 is None else "ok"}
            for each in self._search.exposed
        ]
