"""How large a debug buffer must be. One that is too small aborts the process."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from inspector.backends import backend_of
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etrecord import Record
from inspector.formats.program import Plan, PlannedTensor, ValueList, read_program
from inspector.formats.source import open_source
from inspector.formats.tensors.stored import item_size

_ALIGNMENT = 64


def has_loop(plan: Plan) -> bool:
    return any(
        each.target is not None and each.target <= index for index, each in enumerate(plan.instructions)
    )


def bytes_logged(plan: Plan, trace: Iterable[int], sizes: Mapping[int, Sequence[int]] | None = None) -> int:
    """An upper bound for one run of these instructions. `sizes` are those of dynamic values."""

    def size(item: int) -> int:
        value = plan.values[item] if item >= 0 else None
        if isinstance(value, ValueList):
            return sum(map(size, value.items))
        return (
            math.prod((sizes or {}).get(item, value.sizes)) * item_size(value.dtype) + _ALIGNMENT
            if isinstance(value, PlannedTensor)
            else 0
        )

    # A delegate logs all its arguments; a kernel logs what it returns, which is its last.
    logged = [
        sum(map(size, each.args if each.kind == "delegate" else each.args[-1:])) for each in plan.instructions
    ]
    return sum(logged[index] for index in trace) + sum(map(size, plan.outputs)) + _ALIGNMENT


def room_for_inner_tensors(program: bytes | Path, record: bytes | Path, runs: Sequence[CapturedRun]) -> int:
    """For backends that log from inside: each computed value of the graph in float32, in two layouts."""
    room = {}
    for name, plan in read_program(open_source(program)).methods.items():
        delegates = (each for each in plan.instructions if each.kind == "delegate")
        if any(backend_of(each.name).logs_inside(each.compile_specs) for each in delegates):
            graph = Record(open_source(record)).device_graph(name).graph
            shapes = (meta.sizes for value, meta in graph.tensors.items() if value in graph.producers)
            room[name] = 2 * sum(4 * math.prod(size or 1 for size in each) + _ALIGNMENT for each in shapes)
    return sum(room.get(run.method, 0) for run in runs)
