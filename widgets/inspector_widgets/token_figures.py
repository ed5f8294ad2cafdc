"""A language model's errors and latency, by position."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from inspector_widgets.sections import BLUE, plot_label

# Errors are drawn on a logarithmic scale between these powers of ten.
_LEAST, _MOST = -7, 0
_COLORS = [[0, "rgba(207,46,60,0.04)"], [0.55, "rgba(217,115,13,0.35)"], [1, "rgba(207,46,60,1)"]]


def error_map(
    errors: Mapping[str, Sequence[float | None]], columns: Sequence[int], axis: str
) -> dict[str, Any]:
    """A cell's `customdata` starts with its number, counted row by row."""
    width, powers = len(columns), range(_LEAST, _MOST + 1, 2)
    step = max(width // 16, 1)
    heat_map = {
        "type": "heatmap",
        "y": [plot_label(name) for name in errors],
        "z": [
            [None if e is None else math.log10(max(e, 10.0**_LEAST)) for e in row] for row in errors.values()
        ],
        "customdata": [
            [[index * width + at, columns[at], error] for at, error in enumerate(row)]
            for index, row in enumerate(errors.values())
        ],
        "zmin": _LEAST,
        "zmax": _MOST,
        "colorscale": _COLORS,
        "colorbar": {
            "tickvals": list(powers),
            "ticktext": [f"1e{power}" for power in powers],
            "thickness": 10,
        },
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": f"%{{y}}<br>{axis} %{{customdata[1]}}: %{{customdata[2]:.1e}}<extra></extra>",
    }
    ticks = {"tickvals": list(range(0, width, step)), "ticktext": [str(each) for each in columns[::step]]}
    layout = {
        "xaxis": {"title": {"text": axis}, "showgrid": False, "zeroline": False, **ticks},
        "yaxis": {"type": "category", "autorange": "reversed", "automargin": True, "showgrid": False},
    }
    return {"data": [heat_map], "layout": layout}


def latency_figure(positions: Sequence[int], times: Sequence[float], unit: str) -> dict[str, Any]:
    points = {"type": "scatter", "mode": "markers", "x": list(positions), "y": list(times), "name": "step"}
    layout = {
        "xaxis": {"title": {"text": "Position"}},
        "yaxis": {"title": {"text": f"Time ({unit})"}, "rangemode": "tozero"},
    }
    return {"data": [points | {"marker": {"color": BLUE}}], "layout": layout}
