"""Rows as pandas tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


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
