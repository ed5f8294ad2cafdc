"""What the files hold, as tables: the test cases, and a record's graphs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.api.tables import data_frame
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.ir.origin import Origins

if TYPE_CHECKING:
    import pandas as pd

_GRAPH_COLUMNS = (
    "name",
    "op",
    "inputs",
    "outputs",
    "results",
    "debug_handle",
    "aten_node",
    "module",
    "source",
)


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


def graph_table(record: Record, name: str | None) -> pd.DataFrame:
    method = name if name in record.methods else record.methods[0]
    graph = (record.device_graph(method) if name in (None, method) else record.graph(name or "")).graph
    origins = Origins(lambda: record.aten_graph(method), record.export_graph_id)
    rows = (
        {
            "name": node.name,
            "op": node.op,
            "inputs": node.inputs,
            "outputs": node.outputs,
            "results": tuple(str(graph.tensors.get(value, "number")) for value in node.outputs),
            "debug_handle": node.handle,
            "aten_node": origins[node].aten_node if node.handle is not None else None,
            "module": origins[node].module,
            "source": origins[node].source,
        }
        for node in graph.nodes
    )
    return data_frame(_GRAPH_COLUMNS, rows, integers=["debug_handle"])
