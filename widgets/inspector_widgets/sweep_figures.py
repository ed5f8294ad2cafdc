"""The figures of a sweep."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from inspector_widgets.profile_figures import Rows, _axis, _figure, _named_rows
from inspector_widgets.sections import BLUE, ORANGE, Plot

_BINS = 30


def score_plot(scores: Rows, label: str) -> Plot:
    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": [finite(row["mean"]) for row in scores],
        "y": list(range(len(scores))),
        "error_x": {
            "array": [finite(row["high"] - row["mean"]) for row in scores],
            "arrayminus": [finite(row["mean"] - row["low"]) for row in scores],
            "color": BLUE,
        },
        "marker": {"color": BLUE, "size": 9},
        "hovertext": [f"{row['mean']:.4g} over {row['samples']:,} samples" for row in scores],
        "hoverinfo": "text",
    }
    stages = _named_rows([row["stage"] for row in scores])
    figure = _figure([trace], showlegend=False, xaxis=_axis(label), yaxis=stages)
    return Plot(figure, title="Score by stage", caption="The mean, with its 95% interval.", half=True)


def error_plot(samples: Sequence[tuple[float | None, bool]], first: str, last: str) -> Plot:
    """Each sample is its SQNR, and whether its decision flipped."""
    shown = [(sqnr, flipped) for sqnr, flipped in samples if sqnr is not None and math.isfinite(sqnr)]
    edges = np.histogram_bin_edges([sqnr for sqnr, _ in shown], _BINS)
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": ((edges[1:] + edges[:-1]) / 2).tolist(),
            "y": np.histogram([sqnr for sqnr, flipped in shown if flipped == kind], edges)[0].tolist(),
            "marker": {"color": color},
        }
        for name, color, kind in (("flipped", ORANGE, True), ("same decision", BLUE, False))
    ]
    caption = f"The output at {last} against that at {first}. Lower is worse."
    if len(shown) < len(samples):
        caption += f" Not shown, as exact, not finite or failed: {len(samples) - len(shown):,}."
    figure = _figure(bars, barmode="stack", bargap=0.05, xaxis=_axis("SQNR (dB)"), yaxis=_axis("samples"))
    return Plot(figure, title="Error by sample", caption=caption, half=True)
