"""The profile's plotly figures, as dictionaries. A point's `customdata` is the index of its row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from inspector_widgets.sections import BLUE, GRAY, GREEN, ORANGE, PURPLE, RED, TEAL, plot_label

Rows = Sequence[Mapping[str, Any]]
Figure = dict[str, Any]

_COLORS = {
    "kernel": BLUE,
    "delegate": TEAL,
    "framework": GRAY,
    "loading": GRAY,
    "intermediate": BLUE,
    "input": GREEN,
    "output": ORANGE,
    "state": PURPLE,
    "culprit": RED,
    "module": PURPLE,
}
_SIZE_COLORS = {"module": GRAY, "float": BLUE, "integer": TEAL, "code": PURPLE, "other": ORANGE}
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}
_EDGE = {"color": "rgba(20,24,32,0.45)", "width": 0.6}


def _figure(data: list[dict[str, Any]], **layout: Any) -> Figure:
    return {"data": data, "layout": {"legend": _LEGEND, "hovermode": "closest", **layout}}


def _axis(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": plot_label(title)}, "automargin": True, **more}


def _named_rows(labels: Sequence[str]) -> dict[str, Any]:
    """An axis with one row for each label, from the top. Labels may repeat."""
    short = [label if len(label) <= 44 else f"{label[:20]}…{label[-23:]}" for label in labels]
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [plot_label(label) for label in short],
        "range": [len(labels) - 0.5, -0.5],
        "automargin": True,
        "ticklabelstandoff": 8,
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


def _columns(rows: Rows, indices: Sequence[int], **keys: str) -> dict[str, Any]:
    hover = ["<br>".join(plot_label(line) for line in rows[index]["hover"] if line) for index in indices]
    found = {name: [rows[index][key] for index in indices] for name, key in keys.items()}
    return {**found, "customdata": list(indices), "hovertext": hover, "hoverinfo": "text"}


def _by_kind(rows: Rows) -> dict[str, list[int]]:
    kinds: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        kinds.setdefault(row["kind"], []).append(index)
    return kinds


def _blocks(rows: Rows, **keys: str) -> list[dict[str, Any]]:
    return [
        {
            "type": "bar",
            "orientation": "h",
            "name": kind,
            "marker": {"color": _COLORS[kind], "line": _EDGE},
            "text": [plot_label(rows[index]["label"]) for index in indices],
            "textposition": "inside",
            "insidetextanchor": "start",
            "textangle": 0,
            "textfont": {"size": 11},
            **_columns(rows, indices, base="start", x="length", **keys),
        }
        for kind, indices in _by_kind(rows).items()
    ]


_BLOCK_LAYOUT = {"barmode": "overlay", "uniformtext": {"minsize": 10, "mode": "hide"}, "showlegend": True}


def timeline_figure(slices: Rows, unit: str) -> Figure:
    """Each slice has `start`, `length`, `depth`, `kind`, `label` and `hover`."""
    depth = max((row["depth"] for row in slices), default=0)
    return _figure(
        [{**trace, "width": 0.94} for trace in _blocks(slices, y="depth")],
        xaxis=_axis(f"Time in the run ({unit})"),
        yaxis={"range": [depth + 0.5, -0.5], "visible": False, "fixedrange": True},
        **_BLOCK_LAYOUT,
    )


_TREE_LAYOUT = {"uniformtext": {"minsize": 10, "mode": "hide"}, "margin": {"l": 4, "r": 4, "t": 28, "b": 4}}


def _tree(parts: Rows) -> dict[str, Any]:
    return {
        "ids": [f"part {index}" for index in range(len(parts))],
        "parents": ["" if part["parent"] is None else f"part {part['parent']}" for part in parts],
        "labels": [plot_label(part["label"]) for part in parts],
        "branchvalues": "remainder",
        **_columns(parts, range(len(parts)), values="self"),
    }


def icicle_figure(parts: Rows) -> Figure:
    """Each part has `parent` (an index or `None`), `self`, `kind`, `label` and `hover`."""
    trace = {
        "type": "icicle",
        **_tree(parts),
        "tiling": {"orientation": "v", "pad": 1},
        "marker": {
            "colors": [GRAY if part["parent"] is None else _COLORS[part["kind"]] for part in parts],
            "line": {"width": 0},
        },
        "leaf": {"opacity": 1},
        "maxdepth": 7,
        "outsidetextfont": {"color": "black", "size": 12},
        "textfont": {"size": 12},
    }
    return _figure([trace], **_TREE_LAYOUT)


def distribution_figure(events: Rows, unit: str) -> Figure:
    """Each event has `min`, `p25`, `p50`, `p75`, `max`, `kind`, `label` and `hover`."""
    data: list[dict[str, Any]] = []
    for kind, indices in _by_kind(events).items():
        parts = {"lowerfence": "min", "q1": "p25", "median": "p50", "q3": "p75", "upperfence": "max"}
        box = {name: [events[index][key] for index in indices] for name, key in parts.items()}
        shared = {
            "y": indices,
            "name": kind,
            "legendgroup": kind,
            "marker": {"color": _COLORS[kind], "size": 6},
        }
        data.append({"type": "box", "orientation": "h", "width": 0.6, "hoverinfo": "skip", **box, **shared})
        medians = _columns(events, indices, x="p50")
        data.append({"type": "scatter", "mode": "markers", "showlegend": False, **medians, **shared})
    positive = all(event["min"] > 0 for event in events)
    return _figure(
        data,
        xaxis=_axis(f"Duration ({unit})", **({"type": "log", "dtick": "D2"} if positive else {})),
        yaxis=_named_rows([event["label"] for event in events]),
    )


def runs_figure(
    positions: Sequence[int], times: Sequence[float], labels: Sequence[str], axis: str, unit: str
) -> Figure:
    trace = {
        "type": "scatter",
        "mode": "lines+markers" if len(times) <= 200 else "lines",
        "x": list(positions),
        "y": list(times),
        "hovertext": list(labels),
        "hoverinfo": "text+y",
        "line": {"color": BLUE},
        "name": "run",
    }
    ticks = {"dtick": 1} if len(times) < 10 else {}
    return _figure([trace], xaxis=_axis(axis, **ticks), yaxis=_axis(f"Time ({unit})", rangemode="tozero"))


def treemap_figure(parts: Rows) -> Figure:
    """Each part has `parent` (an index or `None`), `self`, `kind`, `label` and `hover`."""
    trace = {
        "type": "treemap",
        **_tree(parts),
        "marker": {
            "colors": [_SIZE_COLORS[part["kind"]] for part in parts],
            "pad": {"t": 22, "l": 3, "r": 3, "b": 3},
        },
        "tiling": {"pad": 2},
        "maxdepth": 6,
        "textfont": {"size": 12, "color": "white"},
    }
    return _figure([trace], **_TREE_LAYOUT)


def changes_figure(parts: Rows, title: str) -> Figure:
    """Each part has `change`, `text`, `label` and `hover`. Growth points to the right."""
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(parts))),
        "marker": {"color": [RED if part["change"] > 0 else GREEN for part in parts]},
        **_columns(parts, range(len(parts)), x="change"),
    }
    ends = [max(part["change"], 0) for part in parts]
    texts = {
        "type": "scatter",
        "mode": "text",
        "x": ends,
        "y": trace["y"],
        "text": [plot_label(f"  {part['text']}") for part in parts],
        "textposition": "middle right",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    low, high = min(0, *(part["change"] for part in parts)), max(ends)
    return _figure(
        [trace, texts],
        showlegend=False,
        # The room on the right is for the texts.
        xaxis=_axis(title, range=[low - 0.02 * (high - low), high + 0.45 * (high - low)]),
        yaxis=_named_rows([part["label"] for part in parts]),
    )


def memory_figure(tensors: Rows, live: Sequence[float], planned: float, unit: str) -> Figure:
    """Each tensor has `start`, `length`, `middle`, `size`, `kind`, `label` and `hover`."""
    used = {
        "type": "scatter",
        "name": "bytes in use",
        "mode": "lines",
        "x": [index - 0.5 for index in range(len(live) + 1)],
        "y": [*live, live[-1]],
        "line": {"color": RED, "shape": "hv", "width": 2},
        "hoverinfo": "y+name",
    }
    ticks = {"dtick": 1} if len(live) < 16 else {}
    return _figure(
        [*_blocks(tensors, y="middle", width="size"), used],
        xaxis=_axis("Instruction", zeroline=False, **ticks),
        yaxis=_axis(f"Offset in the arenas ({unit})", range=[0, planned * 1.03 or 1]),
        **_BLOCK_LAYOUT,
    )


def comparison_figure(parts: Rows, unit: str) -> Figure:
    """Each part has `p25`, `p50` and `p75`, the same three after `baseline_`, `label` and `hover`."""
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": list(range(len(parts))),
            "marker": {"color": color},
            "error_x": {
                "array": [part[f"{side}p75"] - part[f"{side}p50"] for part in parts],
                "arrayminus": [part[f"{side}p50"] - part[f"{side}p25"] for part in parts],
                "color": ORANGE,
                "thickness": 1.5,
                "width": 3,
            },
            **_columns(parts, range(len(parts)), x=f"{side}p50"),
        }
        for name, side, color in (("baseline", "baseline_", GRAY), ("this run", "", BLUE))
    ]
    return _figure(
        data,
        barmode="group",
        xaxis=_axis(f"Median and middle half of the runs ({unit})"),
        yaxis=_named_rows([part["label"] for part in parts]),
    )


def time_against_error_figure(points: Rows, unit: str) -> Figure:
    """Each point has `time`, `error`, `kind` and `hover`. An exact result is drawn on the lowest line."""
    floor = min((point["error"] for point in points if point["error"] > 0), default=1e-8) / 10
    lifted = [{**point, "error": point["error"] or floor} for point in points]
    data = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": kind,
            "marker": {
                "color": _COLORS[kind],
                "size": 12 if kind == "culprit" else 8,
                "opacity": 0.85,
                "symbol": [
                    "diamond" if kind == "culprit" else "circle" if points[index]["error"] else "circle-open"
                    for index in indices
                ],
            },
            **_columns(lifted, indices, x="time", y="error"),
        }
        for kind, indices in _by_kind(points).items()
    ]
    return _figure(
        data,
        showlegend=True,
        xaxis=_axis(f"Median time ({unit})", rangemode="tozero"),
        yaxis=_axis("Own error (open: none)", type="log", tickformat=".0e", dtick=1),
    )
