"""Test cases as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.api.tables import data_frame
from inspector.formats.files import Files

if TYPE_CHECKING:
    import pandas as pd


def cases_table(files: Files, default_method: str | None) -> pd.DataFrame:
    from inspector.inputs.values import flat_leaves
    from inspector.replay.tensors import as_value

    rows = (
        {
            "method": case.method or default_method,
            "case": case.index,
            "inputs": tuple(map(as_value, flat_leaves(case.inputs))),
            "expected_outputs": ()
            if case.expected is None
            else tuple(map(as_value, flat_leaves(case.expected))),
        }
        for case in files.cases
    )
    return data_frame(("method", "case", "inputs", "expected_outputs"), rows, integers=["case"])
