"""In which step a difference arose."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.explore import display_tabs, explore_tabs, report_tabs
from inspector.api.tables import data_frame
from inspector.diff.options import Options
from inspector.diff.prerequisites import gather_evidence
from inspector.diff.result import Diagnosis
from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted, doubt
from inspector.mapping.pairing.runs import methods_of_runs
from inspector.stages.names import method_named
from inspector.stages.result import CULPRIT_COLUMNS, STEP_COLUMNS, StageComparison
from inspector.views.findings import FINDING_COLUMNS, finding_rows
from inspector.views.stages import (
    culprit_rows,
    stage_notes,
    stages_document,
    stages_tab,
    stages_text,
    step_rows,
)
from inspector.views.wording import Wording

if TYPE_CHECKING:
    import pandas as pd

    from inspector.api.diff import Diff
    from inspector.api.run import Run
    from inspector_widgets.widget import Explorer

_TITLE = "Stages"


class Stages:
    """What `Run.stages` returns. In a notebook it displays as a tab of the explorer."""

    def __init__(self, findings: StageComparison) -> None:
        self._findings = findings

    @property
    def verdict(self) -> str:
        """One of "match", "diverged" and "inconclusive". What quantizing costs is no divergence."""
        return self._findings.verdict

    @property
    def notes(self) -> list[str]:
        return stage_notes(self._findings, Wording())

    @property
    def findings(self) -> pd.DataFrame:
        """The most important first. Their `rows` are those of `table`."""
        return data_frame(FINDING_COLUMNS, finding_rows(self._findings.findings, Wording()))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each step from one graph to the next, or to the device."""
        rows = step_rows(self._findings, Wording())
        return data_frame(STEP_COLUMNS, rows, floats=["rel_l2", "sqnr_db"])

    @cached_property
    def culprits(self) -> pd.DataFrame:
        """The nodes to blame, step by step."""
        rows = culprit_rows(self._findings, Wording())
        return data_frame(CULPRIT_COLUMNS, rows, floats=["own_rel_l2", "allowance"])

    def explore(self) -> Explorer:
        """The tab, as an ipywidget."""
        return explore_tabs(_TITLE, [stages_tab(self._findings)])

    def report(self, path: str | os.PathLike[str], *, tensors: bool = True, source: bool = True) -> Path:
        """Writes the tab as one offline HTML file, on request without tensor values or source paths."""
        return report_tabs(_TITLE, [stages_tab(self._findings)], path, tensors=tensors, source=source)

    def to_dict(self) -> dict[str, Any]:
        """What `etinspect stages --json` writes."""
        return stages_document(self._findings)

    def __repr__(self) -> str:
        return stages_text(self._findings)

    def _ipython_display_(self) -> None:
        display_tabs(_TITLE, [stages_tab(self._findings)], repr(self))


def build_stages(
    run: Run,
    before: str | None,
    after: str | None,
    method: str | None,
    inputs: Any,
    precision: str | Mapping[str, str] | None,
    operators: Mapping[str, Callable[..., Any]] | None,
) -> Stages:
    if (before is None) != (after is None):
        raise InspectorError("Only one graph is named. Name both `before` and `after`, or neither.")
    labels = [before, after] if before is not None and after is not None else None
    methods = [method_named(run._methods, method)] if method or labels else list(run._methods.values())
    from inspector.stages.steps import compare_graphs, with_device_steps

    findings = compare_graphs(run._files, methods, labels, run._calls(inputs), operators or {})
    if labels is None and run._files.traced_dumps:
        names = [each.name for each in methods]
        findings = with_device_steps(
            findings, run._methods, _diagnoses(run, names, inputs, precision, operators)
        )
    return Stages(findings)


def stages_beside(run: Run, diff: Diff | None) -> Stages:
    """For the explorer, whose last step must be the diff that it shows."""
    from inspector.stages.steps import compare_graphs, with_device_steps

    findings = compare_graphs(run._files, list(run._methods.values()), None, run._calls(None), {})
    ran = {paired.method.name for paired in diff._diagnosis.runs.values()} if diff else set()
    if diff and len(ran) == 1:
        findings = with_device_steps(findings, run._methods, dict.fromkeys(ran, diff._diagnosis))
    return Stages(findings)


def _diagnoses(
    run: Run,
    names: list[str],
    inputs: Any,
    precision: str | Mapping[str, str] | None,
    operators: Mapping[str, Callable[..., Any]] | None,
) -> dict[str, Diagnosis | Finding]:
    from inspector.diff.diagnose import diagnose

    samples = [] if inputs is None else [replace(call, is_sample=True) for call in run._calls(inputs)]

    def of_method(name: str | None) -> Diagnosis:
        options = Options(method=name, precision=precision, operators=operators or {})
        calls = [*run._calls(None), *samples]
        return diagnose(run._files, gather_evidence(run._files), run._methods, calls, options)

    try:
        dump = gather_evidence(run._files).dump
        ran = {method.name for method in methods_of_runs(run._files, dump, run._methods)}
        return {name: of_method(name) for name in names if name in ran}
    except InspectorError as error:
        return {names[0]: doubt("quoted", text=Quoted(str(error)))}
