"""The cost of quantizing as sections, as JSON and as a table."""

from __future__ import annotations

from functools import partial
from typing import Any

from inspector.findings import remark
from inspector.quantization.result import LAYER_COLUMNS, Cost
from inspector.views.render.audience import Audience
from inspector.views.render.columns import SHARE, SOURCE
from inspector.views.view import View
from inspector.views.wording import counted
from inspector_widgets.page import Page
from inspector_widgets.quantization_figures import cost_plot, sqnr_plot
from inspector_widgets.sections import Column, Entries, Entry, Link, Notes, Sections, Table, Text

_ADVISED = 3
# A layer with less of the noise than this is not worth advice of its own.
_MINOR_SHARE = 0.02
_LAYER, _OUTPUT = Column("layer", "Layer", "code"), Column("output_sqnr_db", "Output (dB)", "decibels")
_OWN = Column("own_sqnr_db", "Own (dB)", "decibels")
_BASIS = Column("basis", "Basis")
_RANGE = [Column("clipped", "Clipped", "percent"), Column("range_used", "Range used", "percent")]
_LAYER_COLUMNS = [
    *(_LAYER, SHARE, _OUTPUT, _BASIS, Column("metric", "Your metric", "number")),
    *(Column("cause", "Cause"), Column("tensor", "In", detail=True), _OWN),
    Column("sqnr_db", "Accum. (dB)", "decibels"),
    Column("weight_sqnr_db", "Weight (dB)", "decibels"),
    Column("activation_sqnr_db", "Activ. (dB)", "decibels"),
    *(*_RANGE, SOURCE),
]
_TENSOR_COLUMNS = [
    *(_LAYER, Column("tensor", "Tensor"), Column("scheme", "Scheme"), _OUTPUT, _BASIS, _OWN, *_RANGE),
    *(Column("range_low", "Range from", "number"), Column("range_high", "Range to", "number")),
    *(Column("seen_low", "Seen from", "number"), Column("seen_high", "Seen to", "number")),
]


def cost_view(cost: Cost) -> View[Cost]:
    document = partial(_document, cost)
    return View(
        cost, partial(_outline, cost), document, lambda audience: (LAYER_COLUMNS, document(audience)["rows"])
    )


def layer_rows(cost: Cost, audience: Audience) -> list[dict[str, Any]]:
    return [vars(row) | {"advice": audience.paragraph(row.advice)} for row in cost.layers]


def _document(cost: Cost, audience: Audience) -> dict[str, Any]:
    return {
        **{name: getattr(cost, name) for name in ("sqnr_db", "metric", "samples")},
        "inputs": audience.clause(cost.inputs),
        "notes": list(map(audience.sentence, cost.notes)),
        "rows": list(map(audience.row, layer_rows(cost, audience))),
        "tensors": [audience.row(vars(row)) for row in cost.tensors],
    }


def _marked(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [row | {"basis": "estimate" if row["estimated"] else "measured"} for row in rows]


def _outline(cost: Cost, audience: Audience) -> Page:
    document = _document(cost, audience)
    rows, links = document["rows"], [Link(aten_node=row.node, method=cost.method) for row in cost.layers]
    advice = [
        Entry(
            [
                row["layer"],
                row["op"],
                row["source"],
                f"output at {layer.output_sqnr_db:.1f} dB with only this layer quantized",
                f"{layer.share:.0%} of the noise",
            ],
            [row["advice"] or f"The cause: {layer.cause}."],
            link=link,
        )
        for layer, row, link in zip(cost.layers[:_ADVISED], rows, links, strict=False)
        if layer.advice and (row is rows[0] or layer.share >= _MINOR_SHARE)
    ]
    estimates = sum(row.estimated for row in cost.layers)
    guessed = remark("estimated_layers", count=estimates, measured=len(rows) - estimates)
    caption = "Output: the model's output when this tensor alone is rounded."
    sections: Sections = [
        Entries(advice, title="What would help"),
        Text(
            [
                f"Inputs: {document['inputs']}.",
                *([audience.sentence(guessed)] if estimates else []),
                audience.sentence(remark("other_recipes")),
            ]
        ),
        Notes(document["notes"]),
        partial(cost_plot, rows, links),
        partial(sqnr_plot, rows, links),
        Table(
            [each for each in _LAYER_COLUMNS if estimates or each is not _BASIS],
            _marked(rows),
            links,
            title="Layers, the costliest first",
            caption="Output: the model's output when only this layer is quantized, with all its tensors. "
            "Own: the layer's result then. Accum.: its result in the whole quantized model.",
            group="Layers",
        ),
        Table(
            [each for each in _TENSOR_COLUMNS if estimates or each is not _BASIS],
            _marked(document["tensors"]),
            caption=caption,
            group="Tensors",
            detail=True,
        ),
    ]
    metric = "" if cost.metric is None else f", your metric at {cost.metric:.4g}"
    size = f"{counted(len(rows), 'layer')}, {counted(cost.samples, 'sample')}"
    return Page(
        "Quantization",
        f"Quantizing leaves the output at {cost.sqnr_db:.1f} dB{metric}  ({size})",
        sections=sections,
    )
