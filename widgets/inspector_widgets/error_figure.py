"""Own and accumulated error in execution order, as a plotly figure that users can edit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from inspector_widgets.summary import short_text
from inspector_widgets.tabs import BLUE, GRAY, ORANGE, PURPLE, RED, plot_label

Rows = Sequence[Mapping[str, Any]]

METRIC_TITLES = {
    "rel_l2": "relative L2 error",
    "max_abs": "max absolute error",
    "mean_abs": "mean absolute error",
    "mse": "mean squared error",
}
_MOST_SVG_POINTS = 3000


@dataclass(frozen=True)
class _Scale:
    """A log axis with a lane below it for exact zeros and one above for NaN and infinity."""

    low: int
    high: int

    @classmethod
    def covering(cls, values: list[float | None]) -> _Scale:
        powers = [math.log10(value) for value in values if value and 0 < value < math.inf] or [-8, -4]
        return cls(max(math.floor(min(powers)), -250), min(math.floor(max(powers)) + 1, 250))

    @property
    def step(self) -> int:
        return math.ceil((self.high - self.low) / 8)

    def height(self, value: float | None) -> float | None:
        if value is None:
            return None
        if not math.isfinite(value):
            return 10.0 ** (self.high + self.step)
        return value or 10.0 ** (self.low - self.step)

    def axis(self) -> dict[str, Any]:
        powers = range(self.low, self.high + 1, self.step)
        return {
            "type": "log",
            "range": [self.low - 1.5 * self.step, self.high + 1.5 * self.step],
            "tickvals": [self.height(0), *(10.0**power for power in powers), self.height(math.nan)],
            "ticktext": ["exact 0", *(f"1e{power}" for power in powers), "NaN, ∞"],
        }


def error_figure(rows: Rows, metric: str, title: str) -> go.Figure:
    own = f"own_{metric}"
    keys = [metric, own, *(["allowance"] if metric == "rel_l2" else [])]
    scale = _Scale.covering([row[key] for row in rows for key in keys])
    trace = go.Scatter if len(rows) <= _MOST_SVG_POINTS else go.Scattergl

    def series(name: str, key: str, numbers: Sequence[int], **style: Any) -> Any:
        return trace(
            name=name,
            x=list(numbers),
            y=[scale.height(rows[number][key]) for number in numbers],
            text=[_hover(rows[number], number, key) for number in numbers],
            hovertemplate="%{text}<extra>%{fullData.name}</extra>",
            **style,
        )

    everything = range(len(rows))
    culprits = [number for number in everything if rows[number]["status"] == "culprit"]
    inexact = [number for number in everything if rows[number][metric]]
    symbols = [_symbol(row[own]) for row in rows]
    ring = {"color": RED, "size": 15, "symbol": "circle-open", "line": {"width": 2}}
    traces = [
        series(
            "Accumulated",
            metric,
            everything,
            mode="markers",
            marker={"color": BLUE, "size": 5},
            legendgroup="sum",
        ),
        # The line passes over exact rows, such as a transposed weight, or it would zigzag to the floor.
        series("Trend", metric, inexact, mode="lines", line_color=BLUE, legendgroup="sum", showlegend=False),
        series(
            "Own", own, everything, mode="markers", marker={"color": ORANGE, "size": 7, "symbol": symbols}
        ),
    ]
    if "allowance" in keys:
        dash = {"color": GRAY, "symbol": "line-ew-open", "size": 7}
        allowed = [number for number in everything if rows[number]["allowance"]]
        traces.append(series("Allowance", "allowance", allowed, mode="markers", marker=dash))
    if culprits:
        traces.append(series("Culprit", own, culprits, mode="markers", marker=ring))
    layout = {
        "template": "plotly_white",
        "title": {"text": plot_label(title), "font": {"size": 14}},
        "xaxis": {"title": "row, in execution order", "zeroline": False, "showgrid": False},
        "yaxis": {"title": METRIC_TITLES[metric], **scale.axis()},
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
    }
    return go.Figure([*traces, *_partitions(rows)], layout)


def _symbol(value: float | None) -> str:
    return "diamond-open" if not value else "diamond" if math.isfinite(value) else "x"


def _hover(row: Mapping[str, Any], number: int, key: str) -> str:
    lines = [f"{number}: {row['op']}", row["module"], row["source"], short_text(row[key])]
    return "<br>".join(plot_label(line) for line in lines if line)


def _partitions(rows: Rows) -> list[go.Scatter]:
    """One filled trace for all of them: plotly draws thousands of shapes slowly."""
    x: list[float | None] = []
    for _, group in itertools.groupby(enumerate(rows), lambda item: (item[1]["run"], item[1]["instruction"])):
        members = list(group)
        if members[0][1]["backend"] not in ("portable", "output"):
            left, right = members[0][0] - 0.45, members[-1][0] + 0.45
            x += [left, left, right, right, left, None]
    y = [0, 1, 1, 0, 0, None] * (len(x) // 6)
    style = {"mode": "none", "fill": "toself", "fillcolor": PURPLE, "opacity": 0.1, "hoverinfo": "skip"}
    return [go.Scatter(name="Delegate partition", x=x, y=y, yaxis="y2", **style)] if x else []
