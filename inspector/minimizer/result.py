"""What a search found, as rows. Their messages are still findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.findings import (
    Cause,
    Finding,
    Quoted,
    fault,
    place,
    remark,
    verdict_of,
)
from inspector.ir.origin import common_module
from inspector.lowering.buffer_writes import located_writes
from inspector.lowering.units import Unit
from inspector.minimizer.dissection import Dissection
from inspector.minimizer.reproduction import Recipe
from inspector.minimizer.search import Search
from inspector.minimizer.trials import Trial
from inspector.verdict import Grounds, weighed

_PLACE = ("aten_nodes", "op", "module", "source")
CULPRIT_COLUMNS = (*_PLACE, "method", "run", "kind", "message", "rel_l2", "allowance", "minimal")
TRIAL_COLUMNS = (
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
EXPOSED_COLUMNS = (*_PLACE, "value", "status", "own_rel_l2", "allowance", "finding")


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
    return dict(
        zip(TRIAL_COLUMNS, (*figures, *_error(trial).values(), trial.seconds, trial.findings), strict=True)
    )


def _error(trial: Trial) -> dict[str, float | None]:
    return {name: getattr(trial.worst, name, None) for name in ("rel_l2", "allowance")}


@dataclass(frozen=True)
class SearchResult:
    # The search of the last run that was tried, and the lowering as source: a reproduction needs both.
    search: Search
    recipe: Recipe
    # The trial of each culprit.
    failing: list[Trial]
    culprits: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    exposed: list[dict[str, Any]]
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def notes(self) -> list[Finding]:
        return [each for each in self.findings if each.code != "failing_subgraph"]

    @property
    def nodes_to_keep_off(self) -> list[str]:
        search = self.search
        units = (unit for trial in search.culprits if not trial.writes for unit in trial.units)
        return list(
            dict.fromkeys(search.dissection.label(node).root for unit in units for node in unit.operators)
        )


def search_result(
    searches: Sequence[Search],
    trials: list[dict[str, Any]],
    recipe: Recipe,
    interrupted: bool,
    unreproduced: Callable[[], Sequence[Finding]],
) -> SearchResult:
    search = searches[-1]
    failing = [*search.culprits, *filter(None, [search.best])]
    culprits = [_culprit_row(search, trial, len(searches) - 1) for trial in failing]
    findings = [
        fault(
            "failing_subgraph",
            Cause.OPERATOR,
            place=place(r["module"], r["op"], r["source"]),
            kind=r["kind"],
            at=n,
        ).about(rows=[n], aten_nodes=r["aten_nodes"])
        for n, r in enumerate(culprits)
    ]
    findings += [finding for each in searches for finding in each.findings]
    grounds = Grounds(
        len(trials),
        [
            *(gap for each in searches for gap in each.skipped),
            *([remark("interrupted")] if interrupted else []),
        ],
        [gap for each in searches for gap in each.blunt],
        () if failing or interrupted else unreproduced(),
    )
    if failing and recipe.problem:
        findings.append(remark("lowering_not_spelled", reason=Quoted(recipe.problem)))
    return SearchResult(
        search, recipe, failing, culprits, trials, _exposed_rows(search), weighed(findings, grounds)
    )


def _culprit_row(search: Search, trial: Trial, run: int) -> dict[str, Any]:
    return (
        (located_writes(trial.writes) if trial.writes else located(search.dissection, trial.units))
        | {"method": search.dissection.subject.method, "run": run}
        | {"kind": trial.kind, "message": trial.findings, **_error(trial)}
        | {"minimal": trial is not search.best and (not trial.is_as_exported or bool(trial.writes))}
    )


def _exposed_rows(search: Search) -> list[dict[str, Any]]:
    makers = {value: unit for unit in search.dissection.units for value in unit.outputs}
    return [
        located(search.dissection, [makers[each.value]])
        | {
            "value": each.value,
            "own_rel_l2": each.rel_l2,
            "allowance": each.allowance,
            "finding": each.findings,
        }
        | {"status": "fail" if each.failed else "unchecked" if each.rel_l2 is None else "ok"}
        for each in search.exposed
    ]
