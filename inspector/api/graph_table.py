"""One of a record's graphs as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.api.tables import data_frame
from inspector.formats.etrecord import Record
from inspector.ir.origin import Origins

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("name", "op", "inputs", "outputs", "results", "debug_handle", "aten_node", "module", "source")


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
    return data_frame(COLUMNS, rows, integers=["debug_handle"])
