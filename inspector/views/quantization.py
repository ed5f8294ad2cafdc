"""The cost of quantizing as text, as JSON and as a tab."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from inspector.quantization.result import Cost, LayerRow
from inspector.views.output import strict_json
from inspector.views.text import printable
from inspector.views.wording import Wording, counted
from inspector_widgets.quantization_figures import cost_figure, sqnr_figure
from inspector_widgets.tabs import Column, KeyFigure, KeyFigures, Link, Plot, Tab, Table, Text

FORMAT_VERSION = 1
_ADVISED, _PLOTTED = 3, 12
# A layer with less of the noise than this is not worth advice of its own.
_MINOR_SHARE = 0.02
_TENSOR_COLUMNS = (
    Column("layer", "Layer", "code"),
    Column("tensor", "Tensor"),
    Column("scheme", "Scheme"),
    Column("output_sqnr_db", "Output (dB)", "number"),
    Column("own_sqnr_db", "Own (dB)", "number"),
    Column("clipped", "Clipped", "percent"),
    Column("range_used", "Range used", "percent"),
    Column("range_low", "Range from", "number"),
    Column("range_high", "Range to", "number"),
    Column("seen_low", "Seen from", "number"),
    Column("seen_high", "Seen to", "number"),
)


def cost_document(cost: Cost) -> dict[str, Any]:
    document = {
        "format_version": FORMAT_VERSION,
        "sqnr_db": cost.sqnr_db,
        "metric": cost.metric,
        "samples": cost.samples,
        "inputs": Wording().clause(cost.inputs),
        "notes": cost.notes,
        "rows": [asdict(row) for row in cost.layers],
        "tensors": [asdict(row) for row in cost.tensors],
    }
    return dict(strict_json(document))


def _advised(cost: Cost) -> list[LayerRow]:
    rows = cost.layers[:_ADVISED]
    return [row for row in rows if row.advice and (row is rows[0] or row.share >= _MINOR_SHARE)]


def cost_text(cost: Cost, *, with_notes: bool = True) -> str:
    metric = "" if cost.metric is None else f", your metric at {cost.metric:.4g}"
    size = f"{counted(len(cost.layers), 'layer')}, {counted(cost.samples, 'sample')}"
    lines = [f"Quantizing leaves the output at {cost.sqnr_db:.1f} dB{metric}  ({size})"]
    for row in _advised(cost):
        figures = f"alone {row.output_sqnr_db:.1f} dB, {row.share:.0%} of the noise"
        lines += [
            "  " + "   ".join(filter(None, (row.layer, row.op, row.source, figures))),
            f"    {row.advice}",
        ]
    lines.append(f"Inputs: {Wording().clause(cost.inputs)}.")
    lines += [f"Note: {note}" for note in cost.notes] if with_notes else []
    return "\n".join(map(printable, lines))


def cost_tab(cost: Cost, *, linked: bool = False) -> Tab:
    """`linked` is for a tab beside the nodes."""
    rows = [asdict(row) for row in cost.layers]
    links = [Link(aten_node=row.node, method=cost.method) for row in cost.layers] if linked else []
    return Tab(
        "Quantization",
        [
            KeyFigures(_key_figures(cost)),
            Text(cost.notes, tone="warning"),
            Text(
                [f"{row.layer}: {row.advice}" for row in _advised(cost)],
                title="What would help",
                reveals="values",
            ),
            Plot(
                cost_figure(rows[:_PLOTTED]),
                links=links,
                title="Cost to the output",
                caption="Each layer's share of the noise, when it alone is quantized.",
                group="Layers",
                half=True,
            ),
            Plot(
                sqnr_figure(rows),
                links=links,
                title="SQNR along the model",
                caption="At each layer's result. Lower is worse.",
                group="Layers",
                half=True,
            ),
            Table(_layer_columns(cost), rows, links, title="Layers, the costliest first", group="Layers"),
            Table(
                _TENSOR_COLUMNS,
                [asdict(row) for row in cost.tensors],
                caption="Output: the model's output when this tensor alone is rounded.",
                title="Quantized tensors",
                group="Tensors",
                reveals="values",
            ),
        ],
    )


def _key_figures(cost: Cost) -> list[KeyFigure]:
    figures = [KeyFigure("Output SQNR", f"{cost.sqnr_db:.1f} dB", "against the float model")]
    if cost.metric is not None:
        figures.append(KeyFigure("Your metric", f"{cost.metric:.4g}", "ranks the layers"))
    for row in cost.layers[:1]:
        detail = ", ".join(filter(None, (f"{row.share:.0%} of the noise", row.cause)))
        figures.append(KeyFigure("Costliest layer", row.layer, detail))
    return [*figures, KeyFigure("Layers", f"{len(cost.layers):,}", f"on {counted(cost.samples, 'sample')}")]


def _layer_columns(cost: Cost) -> list[Column]:
    return [
        Column("layer", "Layer", "code"),
        Column("share", "Share", "percent", bar=True),
        Column("output_sqnr_db", "Output (dB)", "number"),
        *[Column("metric", "Your metric", "number")] * (cost.metric is not None),
        Column("cause", "Cause"),
        Column("tensor", "In"),
        Column("own_sqnr_db", "Own (dB)", "number"),
        Column("sqnr_db", "Accum. (dB)", "number"),
        Column("weight_sqnr_db", "Weight (dB)", "number"),
        Column("activation_sqnr_db", "Activ. (dB)", "number"),
        Column("clipped", "Clipped", "percent"),
        Column("range_used", "Range used", "percent"),
        Column("source", "Source", "source"),
    ]
