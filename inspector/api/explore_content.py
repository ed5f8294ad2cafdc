"""Gathers the most that the explorer can show for the files at hand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from inspector.api.diff import Diff
from inspector.api.run import Run
from inspector.api.stages import stages_beside
from inspector.errors import InspectorError
from inspector.findings import DIVERGED
from inspector.ir.graph import Graph
from inspector.stages.names import FLOAT, stage_graphs
from inspector.stages.result import DEVICE
from inspector.views.explorer_page import diagnosis_page, instructions_page, load_details
from inspector.views.explorer_tensors import LoadDetails
from inspector.views.quantization import cost_tab
from inspector.views.stages import stages_tab
from inspector_widgets.page import Page
from inspector_widgets.tabs import Tab, Text

# Up to these sizes a tab is computed unasked, in about a second for each sample.
_QUICK_COST, _QUICK_STAGES = 500_000_000, 20_000_000
_ELEMENTS_PER_NODE = 20_000


def content_of(subject: Run | Diff, tabs: Sequence[Tab] = ()) -> tuple[Page, LoadDetails | None]:
    run = subject._run if isinstance(subject, Diff) else subject
    diff, obstacle = (subject, "") if isinstance(subject, Diff) else _diff_or_obstacle(subject)
    paths = [name for _, name in run._files.names()]
    page = Page(", ".join(PurePath(path).name for path in paths), notes=[obstacle], paths=paths)
    if diff is not None:
        page = diagnosis_page(page, diff._diagnosis)
    elif run._files.record is not None:
        page = instructions_page(page, run._instructions, run._methods)
    warnings: list[str] = []
    standard = [*_profile_tabs(run, diff), *_quantization_tabs(run), *_stages_tabs(run, diff, warnings)]
    page = replace(page, tabs=[*page.tabs, *standard, *tabs], notes=[*warnings, *page.notes])
    return page, None if diff is None else partial(load_details, diff._diagnosis)


def _diff_or_obstacle(run: Run) -> tuple[Diff | None, str]:
    """The error's message says which file is missing, or what is wrong with one."""
    try:
        if not run._files.traced_dumps and run._files.record and run._files.dumps:
            return (
                None,
                "The dump has timings and no tensors. A run with a debug buffer would add each node's error.",
            )
        return run.diff(), ""
    except InspectorError as error:
        return None, str(error)


def _quantization_tabs(run: Run) -> list[Tab]:
    def build() -> Tab:
        return cost_tab((run._latest_cost or run.quantization())._cost, linked=True)

    if run._latest_cost:
        return [build()]
    graphs = _graphs_of_stage(run, FLOAT)
    # The graph is replayed a few times for each layer.
    work = sum(_size(graph) * len(graph.nodes) for graph in graphs)
    return [_if_quick("Quantization", work < _QUICK_COST, build)] if graphs else []


def _stages_tabs(run: Run, diff: Diff | None, warnings: list[str]) -> list[Tab]:
    """Adds to `warnings`: the headline speaks of the device, which may faithfully run a broken graph."""

    def build() -> Tab:
        findings = (run._latest_stages or stages_beside(run, diff))._findings
        warnings.extend(
            f"The step {findings.title(step)} changes the model's results. See the Stages tab."
            for step in findings.steps
            if step.status == DIVERGED and step.after != DEVICE
        )
        return stages_tab(findings, linked=True)

    if run._latest_stages:
        return [build()]
    graphs = _graphs_of_stage(run, FLOAT) or _graphs_of_stage(run, "transformed")
    return [_if_quick("Stages", sum(map(_size, graphs)) < _QUICK_STAGES, build)] if graphs else []


def _graphs_of_stage(run: Run, stage: str) -> list[Graph]:
    """For each method that has the stage, its last graph, which is already read."""
    methods = run._methods.values() if run._files.record else ()
    return [method.program.graph for method in methods if stage in stage_graphs(method)]


def _size(graph: Graph) -> int:
    """The time of a replay, in elements."""
    elements = sum(math.prod(size or 1 for size in meta.sizes) for meta in graph.tensors.values())
    return elements + _ELEMENTS_PER_NODE * len(graph.nodes)


def _if_quick(title: str, is_quick: bool, build: Callable[[], Tab]) -> Tab:
    name = title.lower()
    how = (
        f"This takes a while for a model of this size. Call run.{name}() and show the run again, "
        f"or use `etinspect {name} FILES --html F`."
    )
    try:
        return build() if is_quick else Tab(title, [Text([how])])
    except Exception as error:  # Nobody asked for this tab, so it must not cost them the others.
        cause = str(error) if isinstance(error, InspectorError) else f"run.{name}() failed with {error!r}."
        return Tab(title, [Text([cause], tone="warning")])


def _profile_tabs(run: Run, diff: Diff | None) -> list[Tab]:
    if not run._files.dumps and run._files.program is None:
        return []
    try:
        profile = run.profile()
        return [profile._tab(diff if profile.runs else None)]
    except InspectorError as error:
        return [Tab("Profile", [Text([str(error)], tone="warning")])]
