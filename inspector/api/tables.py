"""Rows as pandas tables, and plots as plotly figures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from inspector_widgets.sections import Plot


def data_frame(
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    *,
    floats: Iterable[str] = (),
    integers: Iterable[str] = (),
) -> pd.DataFrame:
    """`floats` and `integers` keep their type though values are missing. Tuples become lists."""
    import pandas as pd

    cells = [
        [list(cell) if isinstance(cell := row[name], tuple) else cell for name in columns] for row in rows
    ]
    types = dict.fromkeys(floats, "float64") | dict.fromkeys(integers, "Int64")
    return pd.DataFrame(cells, columns=list(columns)).astype(types)


def profile_frame(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    import pandas as pd

    floats = {"mean", "self", "typical", "share", "ratio", "own_rel_l2", "rel_l2"}.intersection(columns)
    table = data_frame(
        columns, rows, floats=floats, integers=[c for c in columns if c.endswith("instruction")]
    )
    if "delegate_id" in columns:
        # Pandas would make floats of integer identifiers that have gaps between them.
        table["delegate_id"] = pd.Series([row["delegate_id"] for row in rows], dtype=object)
    return table


def as_figure(plot: Plot) -> Figure:
    from plotly.graph_objects import Figure

    figure = Figure(plot.figure)
    figure.update_layout(title=plot.title, height=plot.height + 90, margin_t=90, template="plotly_white")
    return figure
