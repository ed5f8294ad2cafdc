"""The figures of a quantization's cost. A point's `customdata` is the index of its row."""

from __future__ import annotations

import math
from collections.abc import Sequence

from inspector_widgets.profile_figures import Figure, Rows, _axis, _figure, _named_rows
from inspector_widgets.sections import BLUE, GRAY, ORANGE, Link, Plot, plot_label

_MOST_BARS = 12


def cost_plot(rows: Rows, links: Sequence[Link]) -> Plot:
    caption = "Each layer's share of the noise, when it alone is quantized."
    figure = _cost_figure(rows[:_MOST_BARS])
    return Plot(figure, links=links, title="Cost to the output", caption=caption, group="Layers", half=True)


def sqnr_plot(rows: Rows, links: Sequence[Link]) -> Plot:
    caption = "At each layer's result. Lower is worse."
    return Plot(
        _sqnr_figure(rows),
        links=links,
        title="SQNR along the model",
        caption=caption,
        group="Layers",
        half=True,
    )


def frontier_plot(rows: Rows, key: str, label: str, target: float | None, half: bool) -> Plot:
    unit, divisor = ("MB", 1e6) if rows[-1]["extra_bytes"] >= 1e6 else ("kB", 1e3)
    # A model that is all float has an infinite SQNR, and is drawn above the others.
    finite = [each for each in (target, *(row[key] for row in rows)) if each and math.isfinite(each)]
    top = 1.2 * max(finite, default=1.0)
    shown = [row for row in rows if row[key] > -math.inf]
    series = (
        (shown, "other budgets", "lines+markers+text", BLUE, 6),
        ([row for row in shown if row["chosen"]], "this plan", "markers", ORANGE, 13),
    )
    traces = [
        {
            "type": "scatter",
            "mode": mode,
            "name": name,
            "x": [row["extra_bytes"] / divisor for row in points],
            "y": [min(row[key], top) for row in points],
            "text": ["infinite" if math.isinf(row[key]) else "" for row in points],
            "textposition": "middle left",
            "marker": {"color": color, "size": size},
            "line": {"color": color, "width": 1.5},
            "hovertext": [f"{row['layers']} raised: {row[key]:.4g}" for row in points],
            "hoverinfo": "text",
        }
        for points, name, mode, color, size in series
    ]
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": target, "y1": target}
    line |= {"line": {"color": GRAY, "dash": "dash", "width": 1}, "name": "target", "showlegend": True}
    figure = _figure(
        traces,
        xaxis=_axis(f"extra size ({unit})"),
        yaxis=_axis(label),
        shapes=[] if target is None or not math.isfinite(target) else [line],
    )
    caption = "Each point is a whole plan, measured on the samples that the search left out."
    return Plot(figure, title=f"{label} against size", caption=caption, half=half)


def _cost_figure(rows: Rows) -> Figure:
    """Layers with a remedy stand out from those that only round."""
    bars = []
    for name, color, has_remedy in (("has a remedy", ORANGE, True), ("other", BLUE, False)):
        chosen = [i for i, row in enumerate(rows) if (row["cause"] not in (None, "rounding")) == has_remedy]
        bars.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": name,
                "y": chosen,
                "x": [rows[i]["share"] for i in chosen],
                "width": 0.7,
                "marker": {"color": color},
                "text": [rows[i]["cause"] if has_remedy else "" for i in chosen],
                "textposition": "auto",
                "customdata": chosen,
                "hovertext": [
                    plot_label(f"{rows[i]['layer']}: {rows[i]['output_sqnr_db']:.1f} dB") for i in chosen
                ],
                "hoverinfo": "text",
            }
        )
    return _figure(
        bars,
        barmode="overlay",
        showlegend=False,
        xaxis=_axis("share of the output's noise", tickformat=".0%"),
        yaxis=_named_rows([row["layer"] for row in rows]),
    )


def _sqnr_figure(rows: Rows) -> Figure:
    order = sorted(range(len(rows)), key=lambda index: rows[index]["position"])
    series = (("sqnr_db", "accumulated", BLUE, "lines+markers"), ("own_sqnr_db", "own", ORANGE, "markers"))
    traces = [
        {
            "type": "scatter",
            "mode": mode,
            "name": name,
            "x": list(range(1, len(order) + 1)),
            "y": [rows[i][key] if math.isfinite(rows[i][key]) else None for i in order],
            "marker": {"color": color, "size": 6},
            "line": {"color": color, "width": 1.5},
            "customdata": order,
            "hovertext": [plot_label(f"{rows[i]['layer']}: {rows[i][key]:.1f} dB {name}") for i in order],
            "hoverinfo": "text",
        }
        for key, name, color, mode in series
    ]
    whole_numbers = {"dtick": 1} if len(rows) < 10 else {}
    return _figure(
        traces, xaxis=_axis("layer, in execution order", **whole_numbers), yaxis=_axis("SQNR (dB)")
    )
