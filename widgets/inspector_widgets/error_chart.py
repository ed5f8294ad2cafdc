"""Own and accumulated error in execution order: the metrics, the axis and the series.

The browser draws `chart_document`, and `Diff.plot` gives the same chart as a plotly figure.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from inspector_widgets.sections import BLUE, GRAY, ORANGE, PURPLE, RED, plot_label

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Rows = Sequence[Mapping[str, Any]]
Floats = NDArray[np.float64]
_MOST_SVG_POINTS = 3000
_STEPS = 1000


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    own: str | None
    """The column of the own error. A user's metric may have none."""
    style: str = "error"
    """How the browser writes a value: a kind of table column."""
    to_error: Callable[[Floats], Floats] = np.asarray
    """Zero where two tensors are equal, and larger where they differ more."""
    tick: Callable[[int], str] = lambda power: f"1e{power}" if power else "1"
    larger_is_better: bool = False


_BUILT_IN = [
    Metric("rel_l2", "Relative L2", "own_rel_l2"),
    Metric("max_abs", "Max absolute", "own_max_abs"),
    Metric("mean_abs", "Mean absolute", "own_mean_abs"),
    Metric("mse", "MSE", "own_mse"),
    Metric(
        "cosine", "Cosine", "own_cosine", "cosine", lambda x: np.maximum(1 - x, 0), "1 − 1e{}".format, True
    ),
    Metric(
        "sqnr_db",
        "SQNR (dB)",
        "own_sqnr_db",
        "decibels",
        lambda x: 10 ** (-x / 20),
        lambda p: f"{-20 * p} dB",
        True,
    ),
]


def metrics(custom: Sequence[str]) -> dict[str, Metric]:
    users = [
        Metric(name, name, f"own_{name}" if f"own_{name}" in custom else None, "number")
        for name in custom
        if not (name.startswith("own_") and name.removeprefix("own_") in custom)
    ]
    return {metric.key: metric for metric in (*_BUILT_IN, *users)}


class _Chart:
    """The axis is logarithmic, with a lane below it for exact results and one above for NaN and infinity.

    It is linear for a metric with negative values. A row without a value has the height NaN.
    """

    def __init__(self, rows: Rows, metric: Metric) -> None:
        columns = {"Accumulated": metric.key, "Own": metric.own}
        cells = {name: [row[key] for row in rows] for name, key in columns.items() if key}
        if metric.key == "rel_l2":
            cells["Allowance"] = [
                row["allowance"] if 0 < (row["allowance"] or 0) < math.inf else None for row in rows
            ]
        with np.errstate(over="ignore"):
            errors = {name: metric.to_error(np.array(each, float)) for name, each in cells.items()}
        finite = np.concatenate([each[np.isfinite(each)] for each in errors.values()])
        self.is_linear = bool((finite < 0).any())
        exact, lowest, broken = (
            self._linear_axis(finite) if self.is_linear else self._log_axis(finite, metric)
        )
        self.heights: dict[str, Floats] = {}
        for name, error in errors.items():
            heights = np.where(error == 0, exact, np.maximum(error, lowest))
            self.heights[name] = np.where(np.isfinite(error), heights, broken)
            self.heights[name][[cell is None for cell in cells[name]]] = np.nan
        self.exact, self.broken = exact, broken
        if any((each == broken).any() for each in self.heights.values()):
            self.ticks["NaN, ∞"] = broken

    def _log_axis(self, finite: Floats, metric: Metric) -> tuple[float, float, float]:
        """The heights of an exact result, of the smallest error, and of NaN."""
        powers = np.log10(finite[finite > 0]).clip(-200, 200) if finite.any() else np.array([-8, -5])
        # A few tiny errors, as a softmax's tail has, would squeeze all the others into one line.
        low = math.floor(max(powers.min(), np.quantile(powers, 0.05) - 3))
        high = math.floor(powers.max()) + 1
        lane = max((high - low) / 5, 0.3)
        shown = range(low, high + 1, math.ceil((high - low) / 4))
        labels = {power: metric.tick(power) for power in shown}
        if powers.min() < low:
            labels[low] = f"{'≥' if metric.larger_is_better else '≤'} {labels[low]}"
        self.ticks = {"exact": 10 ** (low - lane)} | {label: 10.0**power for power, label in labels.items()}
        self.range = low - 1.5 * lane, high + lane
        return self.ticks["exact"], 10.0**low, 10 ** (high + lane / 2)

    def _linear_axis(self, finite: Floats) -> tuple[float, float, float]:
        low, high = float(finite.min()), max(float(finite.max()), 0.0)
        self.ticks = {f"{value:.3g}": value for value in (low, low / 2 + high / 2, high)}
        self.range = low - (high - low) / 10, high + (high - low) / 4
        return 0.0, low, high + (high - low) / 6

    def steps(self, heights: Any) -> list[int | None]:
        """Heights from 0 at the bottom of the chart to `_STEPS` at its top."""
        low, high = self.range
        shares = ((np.asarray(heights) if self.is_linear else np.log10(heights)) - low) / (high - low)
        return [None if math.isnan(each) else round(each) for each in (_STEPS * shares.clip(0, 1)).tolist()]


def partition_spans(rows: Rows) -> list[tuple[int, int]]:
    """The first and the last row of each delegate call."""
    calls = itertools.groupby(range(len(rows)), lambda at: (rows[at]["run"], rows[at]["instruction"]))
    spans = [(numbers[0], numbers[-1]) for numbers in (list(group) for _, group in calls)]
    return [span for span in spans if rows[span[0]]["backend"] not in ("portable", "output")]


def chart_document(rows: Rows, metric: Metric) -> dict[str, Any]:
    """`Chart` in browser/types.d.ts."""
    chart = _Chart(rows, metric)
    exact, broken = chart.steps([chart.exact, chart.broken])
    return {
        "ticks": list(zip(chart.ticks, chart.steps(list(chart.ticks.values())), strict=True)),
        "heights": {name: chart.steps(heights) for name, heights in chart.heights.items()},
        "partitions": partition_spans(rows),
        "exact": exact,
        "broken": broken,
    }


def error_figure(rows: Rows, metric: Metric, title: str) -> Figure:
    import plotly.graph_objects as go

    chart = _Chart(rows, metric)
    trace = go.Scatter if len(rows) <= _MOST_SVG_POINTS else go.Scattergl

    def series(name: str, shows: str, numbers: Sequence[int], mode: str = "markers", **style: Any) -> Any:
        key = {"Accumulated": metric.key, "Own": metric.own, "Allowance": "allowance"}[shows] or ""
        heights = [
            None if math.isnan(each) else each for each in chart.heights[shows][list(numbers)].tolist()
        ]
        text = [_hover(rows[number], number, key) for number in numbers]
        hover = "%{text}<extra>%{fullData.name}</extra>"
        return trace(
            name=name, x=list(numbers), y=heights, text=text, hovertemplate=hover, mode=mode, **style
        )

    markers = {
        "Accumulated": {"color": BLUE, "size": 5},
        "Own": {"color": ORANGE, "size": 7, "symbol": "diamond"},
        "Allowance": {"color": GRAY, "size": 7, "symbol": "line-ew-open"},
    }
    traces = [series(name, name, range(len(rows)), marker=markers[name]) for name in chart.heights]
    # The line skips exact rows, such as a transposed weight, or it would zigzag to the floor.
    inexact = np.flatnonzero(chart.heights["Accumulated"] != chart.exact).tolist()
    traces.append(series("Trend", "Accumulated", inexact, "lines", line_color=BLUE, showlegend=False))
    if culprits := [number for number, row in enumerate(rows) if row["status"] == "culprit"]:
        ring = {"color": RED, "size": 15, "symbol": "circle-open", "line": {"width": 2}}
        traces.append(series("Culprit", "Own" if metric.own else "Accumulated", culprits, marker=ring))
    if spans := partition_spans(rows):
        # One filled trace for all of them: plotly draws thousands of shapes slowly.
        x = [each for a, b in spans for each in (a - 0.45, a - 0.45, b + 0.45, b + 0.45, a - 0.45, None)]
        fill = {"mode": "none", "fill": "toself", "fillcolor": PURPLE, "opacity": 0.1, "hoverinfo": "skip"}
        y = [0, 1, 1, 0, 0, None] * len(spans)
        traces.append(go.Scatter(name="Delegate partition", x=x, y=y, yaxis="y2", **fill))
    ticks = {"tickvals": list(chart.ticks.values()), "ticktext": list(chart.ticks), "range": chart.range}
    layout = {
        "template": "plotly_white",
        "title": {"text": plot_label(title), "font": {"size": 14}},
        "xaxis": {"title": "row, in execution order", "zeroline": False, "showgrid": False},
        "yaxis": {"title": plot_label(metric.label), "type": "linear" if chart.is_linear else "log", **ticks},
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
    }
    return go.Figure(traces, layout)


def _hover(row: Mapping[str, Any], number: int, key: str) -> str:
    lines = [
        f"{number}: {row['op']}",
        row["module"],
        row["source"],
        row[key] is not None and f"{row[key]:.6g}",
    ]
    return "<br>".join(plot_label(line) for line in lines if line)
