"""Reads a language model's tokens and positions off the tensors that it logged.

Kernels do not log their inputs. But a row of an embedding tells its index, and a `select` its element.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from inspector.diff.runs.probe import Prober
from inspector.diff.walk import Start, Walk
from inspector.findings import remark
from inspector.inputs.sources import Candidate, Trust
from inspector.ir.graph import Node, Ref, TensorMeta
from inspector.mapping.pairing.checks import TensorGroup
from inspector.replay.tensors import torch_dtype

# The first few numbers of a row tell it from all others.
_COMPARED = 16
# For each embedding, those numbers of all its rows.
RowStarts = dict[Node, torch.Tensor]


def recovered_inputs(prober: Prober, next_position: int, known: RowStarts) -> Iterator[Candidate]:
    """Guesses, for a replay to confirm. Positions that left no trace are taken to follow the run before."""
    program = prober.paired.program
    metas = {
        each.name: program.graph.tensors.get(each.name)
        for each in program.user_inputs
        if not each.is_constant
    }
    integers = {name: meta for name, meta in metas.items() if meta and meta.dtype in ("int32", "int64")}
    if len(integers) != len(metas) or len(metas) > 2:
        return
    walk = prober.walk(Start({}, {}))
    found = {name: embedded_indices(prober, name, known) for name in integers}
    tokens = next((each for each in found.values() if each is not None), None)
    if tokens is None:
        return
    values = {each.name: each.constant for each in program.user_inputs if each.is_constant}
    for name, meta in integers.items():
        indices = found[name]
        if indices is None:
            start = _first_element(walk, name)
            count = 1 if set(meta.sizes) <= {1} else tokens.numel()
            indices = torch.arange(count) + (next_position if start is None else start)
        values[name] = _shaped(indices, meta)
    yield Candidate(values, remark("recovered_inputs"), Trust.RECORDED)


def _shaped(indices: torch.Tensor, meta: TensorMeta) -> torch.Tensor:
    fits = indices.dim() == len(meta.sizes)
    sizes = indices.shape if fits else [*[1] * (len(meta.sizes) - 1), -1][: len(meta.sizes)]
    return indices.reshape(sizes).to(torch_dtype(meta.dtype))


def _through_views(walk: Walk, value: str) -> str:
    """The tensor whose elements these are, all of them and in order."""
    node = walk.graph.producers.get(value)
    keeps_all = node is not None and node.base_op in (
        "view_copy",
        "unsqueeze_copy",
        "squeeze_copy",
        "select_copy",
    )
    return _through_views(walk, node.inputs[0]) if node and keeps_all else value


def _readers(walk: Walk, name: str) -> list[TensorGroup]:
    return [each for each in walk.paired.checks if name in each.leaves]


def embedded_indices(prober: Prober, name: str, known: RowStarts) -> torch.Tensor | None:
    """The indices of the rows nearest to those that an embedding of this input logged."""
    walk = prober.walk(Start({}, {}))
    readers = _readers(walk, name)
    for check in walk.paired.checks[: walk.paired.checks.index(readers[-1]) + _COMPARED if readers else 0]:
        for value, result in check.paired.items():
            node = walk.graph.producers.get(value)
            index = node.arg("indices") if node and node.base_op.startswith("embedding") else None
            if node and isinstance(index, Ref) and _through_views(walk, index.name) == name:
                return _rows_in_table(prober, walk, node, walk.device_tensor(result.tensor), known)
    return None


def _rows_in_table(
    prober: Prober, walk: Walk, node: Node, rows: object, known: RowStarts
) -> torch.Tensor | None:
    index, table = node.arg("indices").name, walk.graph.tensors.get(node.arg("weight").name)
    if not isinstance(rows, torch.Tensor) or table is None or table.sizes[0] is None:
        return None
    if node not in known:
        every, cone = torch.arange(table.sizes[0]), walk.graph.cone(node.outputs, index.__eq__)
        (whole,) = prober.evaluator.nodes(
            cone, lambda n: every if n == index else walk.leaf(n), node.outputs
        ).values()
        if not isinstance(whole, torch.Tensor):
            return None
        known[node] = _starts(whole)
    if _starts(rows).shape[1] != known[node].shape[1]:
        return None
    return torch.cdist(_starts(rows), known[node], p=1).argmin(1).reshape(rows.shape[:-1])


def _starts(rows: torch.Tensor) -> torch.Tensor:
    return rows.reshape(-1, rows.shape[-1])[:, :_COMPARED].to(torch.float32, copy=True)


def _first_element(walk: Walk, name: str) -> int | None:
    for check in _readers(walk, name):
        for value, result in check.paired.items():
            logged = walk.device_tensor(result.tensor) if _through_views(walk, value) == name else None
            if isinstance(logged, torch.Tensor) and logged.numel():
                return int(logged.flatten()[0])
    return None
