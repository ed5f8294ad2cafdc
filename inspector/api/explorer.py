"""Gathers the most that the explorer can show of a session. A tab is computed when it is opened."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from inspector.api.session import Session
from inspector.diff.overview import FLOAT
from inspector.diff.result import Diagnosis
from inspector.errors import InspectorError
from inspector.findings import Quoted
from inspector.ir.graph import Graph
from inspector.profile.analysis import Analysis
from inspector.profile.generation import keeps_tokens
from inspector.stages.names import stage_graphs
from inspector.tokens.result import TokenComparison
from inspector.views.explorer.page import diagnosis_page, instructions_page, load_details
from inspector.views.plan import plan_view
from inspector.views.profile.rows import error_rows, time_shares
from inspector.views.profile.sections import profile_view
from inspector.views.quantization import cost_view
from inspector.views.render.audience import Audience
from inspector.views.stages import stages_view
from inspector.views.sweep import sweep_view
from inspector.views.tokens import tokens_view
from inspector.views.view import Explorable, View
from inspector_widgets.page import Page, Share
from inspector_widgets.sections import Notes, Sections, Tab, Text

# Up to this size a report computes the quantization cost unasked, in about a second for each sample.
_QUICK_COST = 500_000_000
_ELEMENTS_PER_NODE = 20_000
_TIMINGS_ONLY = "The dump has timings and no tensors. A run with a debug buffer would add each node's error."


def explore_run(session: Session, audience: Audience) -> Explorable:
    files = session.files
    if files.record and files.dumps and not files.traced_dumps:
        return explore(session, None, audience, _TIMINGS_ONLY)
    try:
        diagnosis = session.diagnose()
    except InspectorError as error:
        return explore(
            session, None, audience, audience.format("No tensor is compared. {why}", why=Quoted(str(error)))
        )
    return explore(session, diagnosis, audience)


def explore(
    session: Session,
    diagnosis: Diagnosis | None,
    audience: Audience,
    obstacle: str = "",
    tokens: TokenComparison | None = None,
) -> Explorable:
    """With `tokens`, it opens on them."""
    files = session.files
    page = _nodes_page(session, diagnosis, audience)
    tabs, shares = list(page.tabs), dict(page.shares)

    def analysis() -> Analysis:
        return session.latest_profile or session.profile()

    def cost_outline() -> Page:
        return _headed(cost_view(session.latest_cost or session.quantization()), audience)

    def noise() -> list[Share]:
        cost = session.latest_cost or session.quantization()
        return [Share(cost.method, layer.share, aten_nodes=[layer.node]) for layer in cost.layers]

    def profile_outline() -> Page:
        errors = error_rows(analysis(), diagnosis.rows) if diagnosis else ()
        return profile_view(analysis(), errors).outline(audience)

    def stages_outline() -> Page:
        return stages_view(session.latest_stages or session.stages_for(diagnosis)).outline(audience)

    def tokens_outline() -> Page:
        return _headed(tokens_view(tokens or session.tokens()[0], linked=True), audience)

    if tokens or (diagnosis and any(keeps_tokens(run.method) for run in diagnosis.runs.values())):
        tabs.append(_tab("Tokens", tokens_outline, audience))
    if files.dumps or files.program:
        tabs.append(_tab("Profile", profile_outline, audience))
    if files.dumps and page.rows:
        shares["time"] = partial(_shares, lambda: time_shares(analysis()))
    quantized = _graphs_with_stage(session, FLOAT)
    # For the cost, the graph is replayed a few times for each layer.
    work = 0 if session.latest_cost else sum(_size(graph) * len(graph.nodes) for graph in quantized)
    if quantized or session.latest_cost:
        is_due = audience.place != "file" or work <= _QUICK_COST
        tabs.append(_tab("Quantization", cost_outline if is_due else None, audience))
        shares |= {"quantization": partial(_shares, noise)} if is_due else {}
    if (cost := session.latest_cost) and cost.plans:
        tabs.append(
            _tab("Plan", partial(_headed, plan_view(cost.plans[-1], cost.method), audience), audience)
        )
    if session.latest_sweep:
        tabs.append(_tab("Sweep", partial(_headed, sweep_view(session.latest_sweep), audience), audience))
    if quantized or _graphs_with_stage(session, "transformed") or session.latest_stages:
        tabs.append(_tab("Stages", stages_outline, audience))
    title = (
        ", ".join(PurePath(name).name for _, name in files.names())
        if audience.source
        else "ExecuTorch report"
    )
    page = replace(
        page,
        opening_tab="Tokens" if tokens else "",
        title=title,
        notes=[*filter(None, [obstacle]), *page.notes],
        tabs=tabs,
        shares=shares,
    )
    return Explorable(page, partial(load_details, diagnosis) if diagnosis else None)


def _nodes_page(session: Session, diagnosis: Diagnosis | None, audience: Audience) -> Page:
    """Where no tensor was compared, the record still gives a graph and a row for each instruction."""
    page = diagnosis_page(diagnosis, audience) if diagnosis else Page("")
    if page.rows or not session.files.record:
        return page
    plain = instructions_page(session.instructions, session.methods, audience)
    return replace(plain, verdict=page.verdict, summary=page.summary or plain.summary, notes=page.notes)


def _headed(view: View[object], audience: Audience) -> Page:
    """A tab has no headline of its own, so the summary becomes its first section."""
    outline = view.outline(audience)
    return replace(outline, sections=[Text([], title=outline.summary), *outline.sections])


def _tab(title: str, outline: Callable[[], Page] | None, audience: Audience) -> Tab:
    def load() -> Sections:
        if outline is None:
            name = title.lower()
            how = f"Call run.{name}() and write the report again, or use `etinspect {name} FILES --html F`."
            return [Text([f"This takes a while for a model of this size. {how}"])]
        try:
            return outline().sections
        except InspectorError as error:
            return [Notes([audience.format("{why}", why=Quoted(str(error)))])]

    return Tab(title, load)


def _shares(load: Callable[[], list[Share]]) -> list[Share]:
    try:
        return load()
    except InspectorError:  # The tab of the same figures says why.
        return []


def _graphs_with_stage(session: Session, stage: str) -> list[Graph]:
    return [method.program.graph for method in session.methods.values() if stage in stage_graphs(method)]


def _size(graph: Graph) -> int:
    """The time of a replay, in elements."""
    elements = sum(math.prod(size or 1 for size in meta.sizes) for meta in graph.tensors.values())
    return elements + _ELEMENTS_PER_NODE * len(graph.nodes)
