"""What `minimize` returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.result import ResultWithJson
from inspector.api.tables import data_frame
from inspector.findings import Cause, FilePath, Quoted, doubt, fault, place, ranked, remark, verdict_of
from inspector.ir.origin import common_module
from inspector.lab.minimizer.buffer_writes import located_writes
from inspector.lab.minimizer.dissection import Dissection
from inspector.lab.minimizer.reproduction import NAMES, Recipe, reproduction
from inspector.lab.minimizer.search import Search
from inspector.lab.minimizer.trials import PASS, Trial
from inspector.lab.own_folder import OwnFolder
from inspector.lab.prepare import explained
from inspector.lab.quiet import quietly
from inspector.lab.units import Unit
from inspector.views.audience import Audience
from inspector.views.findings import FINDING_COLUMNS, finding_rows
from inspector.views.minimizer import search_outline
from inspector.views.view import View

if TYPE_CHECKING:
    import pandas as pd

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


def reproduction_folder(out: str | os.PathLike[str]) -> OwnFolder:
    folder = OwnFolder(Path(out).expanduser(), "reproduction.json", "minimize")
    folder.check(NAMES)
    return folder


def located(dissection: Dissection, units: Sequence[Unit]) -> dict[str, Any]:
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
    return dict(zip(_TRIAL, (*figures, *_error(trial).values(), trial.seconds, trial.findings), strict=True))


def _error(trial: Trial) -> dict[str, float | None]:
    return {name: getattr(trial.worst, name, None) for name in ("rel_l2", "allowance")}


_IN_PYTHON = Audience("python")


class Minimized(ResultWithJson[None]):
    """The smallest failing subgraphs, and the search for them. In a notebook it displays as the explorer."""

    def __init__(
        self, searches: Sequence[Search], trials: list[dict[str, Any]], recipe: Recipe, interrupted: bool
    ) -> None:
        super().__init__(
            View(None, lambda to: search_outline(self._document(to), self._saved, to), self._document)
        )
        self._recipe, self._trials = recipe, trials
        self._saved: Path | None = None
        self._search = search = searches[-1]
        self._run = len(searches) - 1
        self._found = [*search.culprits, *filter(None, [search.best])]
        remarks = [finding for each in searches for finding in each.findings]
        if interrupted:
            remarks.append(doubt("interrupted"))
        if self._found and recipe.problem:
            remarks.append(remark("lowering_not_spelled", reason=Quoted(recipe.problem)))
        faults = [
            fault(
                "failing_subgraph",
                Cause.OPERATOR,
                place=place(r["module"], r["op"], r["source"]),
                kind=r["kind"],
                at=n,
            ).about(rows=[n], aten_nodes=r["aten_nodes"])
            for n, r in enumerate(self._culprit_rows())
        ]
        self._findings = ranked([*faults, *remarks])
        self.verdict = verdict_of(self._findings)
        self._remarks = ranked(remarks)
        self.notes = list(map(_IN_PYTHON.sentence, self._remarks))
        self.lowerings = len(trials)
        self.exposing_changed_result = search.exposing_changed_result

    @property
    def findings(self) -> pd.DataFrame:
        """The most important first. Their `rows` are those of `culprits`."""
        return data_frame(FINDING_COLUMNS, finding_rows(self._findings, _IN_PYTHON))

    @property
    def culprits(self) -> pd.DataFrame:
        return data_frame(_CULPRIT, self._culprit_rows())

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each lowering. `spans` are ranges of positions among the graph's operators."""
        return data_frame(_TRIAL, self._trial_rows())

    @property
    def exposed(self) -> pd.DataFrame:
        """Each inner value that was exposed, against a replay from the device's values before it."""
        return data_frame(_EXPOSED, self._exposed_rows())

    @property
    def nodes_to_keep_off(self) -> list[str]:
        """For `inspector.keep_off`."""
        nodes = [
            node
            for trial in self._search.culprits
            if not trial.writes
            for unit in trial.units
            for node in unit.operators
        ]
        return list(dict.fromkeys(self._search.dissection.label(node).root for node in nodes))

    @property
    def keeping_off_helps(self) -> bool | None:
        """Whether the model matched with those nodes kept off the backend. `None` if not tried."""
        tried = self._search.workaround
        return tried.kind == PASS if tried else None

    def save(self, out: str | os.PathLike[str]) -> Path:
        """Writes the first culprit's reproduction, and further ones to the subfolders `culprit_N`."""
        folder, contents = reproduction_folder(out), dict[str, bytes]()
        if not self._found and folder.has_contents():
            kept = remark("reproduction_kept", folder=FilePath(str(folder.path)))
            self._findings = ranked([*self._findings, kept])
            self._remarks = ranked([*self._remarks, kept])
            self.notes = list(map(_IN_PYTHON.sentence, self._remarks))
            return folder.path
        with quietly(), explained("Writing the reproduction"):
            for index, (trial, row) in enumerate(zip(self._found, self._culprit_rows(), strict=True)):
                files = reproduction(self._search.bench, trial, row, self._recipe)
                contents |= {
                    f"culprit_{index + 1}/" * (index > 0) + name: each for name, each in files.items()
                }
        folder.check(contents)
        folder.write(contents, {"format": "etinspect.reproduction", **self.to_dict()})
        self._saved = folder.path
        return folder.path

    def _document(self, audience: Audience) -> dict[str, Any]:
        tried = self._search.workaround
        workaround = tried and {"nodes": self.nodes_to_keep_off, "outcome": tried.kind}
        return {
            "verdict": self.verdict,
            "lowerings": self.lowerings,
            "culprits": self._culprit_rows(audience),
            "nodes": len(self._search.units),
            "notes": list(map(audience.sentence, self._remarks)),
            "findings": finding_rows(self._findings, audience),
            "keep_off": workaround,
            "exposing_changed_result": self.exposing_changed_result,
            "exposed": self._exposed_rows(audience),
            "trials": self._trial_rows(audience),
        }

    def _trial_rows(self, audience: Audience = _IN_PYTHON) -> list[dict[str, Any]]:
        return [row | {"message": audience.paragraph(row["message"]) or ""} for row in self._trials]

    def _culprit_rows(self, audience: Audience = _IN_PYTHON) -> list[dict[str, Any]]:
        search = self._search
        return [
            audience.row(
                located_writes(trial.writes) if trial.writes else located(search.dissection, trial.units)
            )
            | {"method": search.dissection.subject.method, "run": self._run}
            | {"kind": trial.kind, "message": audience.paragraph(trial.findings) or "", **_error(trial)}
            | {"minimal": trial is not search.best and (not trial.is_as_exported or bool(trial.writes))}
            for trial in self._found
        ]

    def _exposed_rows(self, audience: Audience = _IN_PYTHON) -> list[dict[str, Any]]:
        dissection = self._search.dissection
        makers = {value: unit for unit in dissection.units for value in unit.outputs}
        return [
            audience.row(located(dissection, [makers[each.value]]))
            | {
                "value": each.value,
                "own_rel_l2": each.rel_l2,
                "allowance": each.allowance,
                "finding": audience.paragraph(each.findings),
            }
            | {"status": "fail" if each.failed else "unchecked" if each.rel_l2 is None else "ok"}
            for each in self._search.exposed
        ]
