"""A mixed-precision plan as sections, as JSON and as a table."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from inspector.findings import Finding, remark, warning
from inspector.quantization.plan.result import KL, RAISED_COLUMNS, USER_METRIC, FrontierRow, MixedPlan
from inspector.views.render.audience import Audience
from inspector.views.render.columns import SOURCE
from inspector.views.render.terminal import byte_size
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.quantization_figures import frontier_plot
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Link, Notes, Sections, Table, Text

_METRIC_LABELS = {KL: "KL divergence", USER_METRIC: "Your metric"}
_COLUMNS = [
    *(Column("layer", "Layer", "code"), Column("now", "Now"), Column("keep", "Raise to")),
    *(Column("extra_bytes", "Adds", "bytes"), Column("gain", "Error removed", "percent", bar=True), SOURCE),
]


def plan_view(plan: MixedPlan, method: str | None = None) -> View[MixedPlan]:
    document = partial(_document, plan)
    return View(
        plan,
        partial(_outline, plan, method),
        document,
        lambda audience: (RAISED_COLUMNS, document(audience)["rows"]),
    )


def plan_notes(plan: MixedPlan) -> list[Finding]:
    return [*([] if plan.reached else [_shortfall(plan)]), *plan.notes]


def _shortfall(plan: MixedPlan) -> Finding:
    wanted, after = plan.target, plan.after
    if wanted.sqnr_db is None:
        target, nearest = (remark("in_metric", value=each) for each in (wanted.metric_bound, after.metric))
    else:
        target, nearest = (remark("in_decibels", value=each) for each in (wanted.sqnr_db, after.sqnr_db))
    if wanted.extra_bytes is None:
        return warning("target_unreachable", target=target, nearest=nearest)
    return warning("target_over_budget", target=target, nearest=nearest, budget=wanted.extra_bytes)


def _document(plan: MixedPlan, audience: Audience) -> dict[str, Any]:
    return {
        "target": vars(plan.target),
        "reached": plan.reached,
        **{name: getattr(plan.after, name) for name in ("sqnr_db", "metric", "extra_bytes")},
        **{name: getattr(plan, name) for name in ("metric_name", "search_samples", "check_samples")},
        "keep": {row.layer: row.keep for row in plan.rows},
        "notes": list(map(audience.sentence, plan_notes(plan))),
        "rows": [audience.row(vars(row)) for row in plan.rows],
        "frontier": [dict(vars(row)) for row in plan.frontier],
    }


def _outline(plan: MixedPlan, method: str | None, audience: Audience) -> Page:
    document, after = _document(plan, audience), plan.after
    label = _METRIC_LABELS.get(plan.metric_name or "")
    links = [Link(aten_node=row.node, method=method) for row in plan.rows]
    checked = f"Searched on {counted(plan.search_samples, 'sample')}, and measured on {plan.check_samples}."
    sections: Sections = [
        KeyFigures(_key_figures(plan, plan.before, after, label)),
        Text([checked, audience.sentence(remark("other_recipes"))]),
        Notes([audience.sentence(each) for each in plan.notes]),
        partial(
            frontier_plot, document["frontier"], "sqnr_db", "SQNR (dB)", plan.target.sqnr_db, bool(label)
        ),
        *(
            [partial(frontier_plot, document["frontier"], "metric", label, plan.target.metric_bound, True)]
            if label
            else []
        ),
        Table(_COLUMNS, document["rows"], links, title="Layers to raise, the best gain for each byte first"),
    ]
    layers, size = counted(len(plan.rows), "layer"), byte_size(after.extra_bytes)
    if not plan.reached:
        summary = audience.sentence(_shortfall(plan))
    elif not plan.rows:
        summary = f"No layer is raised, and the output stays at {after.sqnr_db:.1f} dB"
    elif math.isinf(after.sqnr_db) and after.sqnr_db > 0:
        summary = f"Raising {layers} leaves no error, for {size} more"
    else:
        summary = f"Raising {layers} brings the output to {after.sqnr_db:.1f} dB, for {size} more"
    return Page("Plan", summary, sections=sections)


def _key_figures(
    plan: MixedPlan, before: FrontierRow, after: FrontierRow, label: str | None
) -> list[KeyFigure]:
    figures = [KeyFigure("Output", f"{after.sqnr_db:.1f} dB", f"from {before.sqnr_db:.1f} dB")]
    if label:
        figures.append(KeyFigure(label, f"{after.metric:.4g}", f"from {before.metric:.4g}"))
    weights = f"on {byte_size(plan.weight_bytes)} of quantized weights; the file has float ones too"
    size = KeyFigure("Extra size", byte_size(after.extra_bytes), weights)
    counts = f"{after.layers} of {len(plan.assignments)}"
    detail = "a view or a pooling is ranked too, but follows the layer before it"
    return [*figures, size, KeyFigure("Layers raised", counts, detail)]
