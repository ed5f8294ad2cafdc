"""Samples as sequences. In a model with state, each step starts from the buffers that the last one left."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.inputs.calls import Call
from inspector.inputs.sources import bound
from inspector.ir.graph import ExportedGraph, refs_in
from inspector.replay.conventions import convention_in
from inspector.replay.evaluate import Evaluator
from inspector.stages.lockstep import GraphValues

Inputs = Mapping[str, Any]


def state_of(program: ExportedGraph) -> dict[str, str]:
    """For each buffer that the graph writes to, the value that it is left with."""
    return {holder: name for holder, name in program.mutations.items() if holder in program.weight_names}


def sequences_of(samples: Sequence[Call], program: ExportedGraph) -> list[list[int]]:
    """The samples' indices. Without state each stands alone, and position 0 always starts anew."""
    sequences: list[list[int]] = []
    for index, sample in enumerate(samples):
        if not sequences or not state_of(program) or _is_at_start(sample, program):
            sequences.append([])
        sequences[-1].append(index)
    return sequences


def _is_at_start(sample: Call, program: ExportedGraph) -> bool:
    values = bound(sample, program, program.name)
    inputs = [values[each.name] for each in program.user_inputs]
    convention = convention_in(program, inputs)
    return convention is not None and convention.positions_of(inputs, 1)[0] == 0


def outputs_of(program: ExportedGraph, sequence: Sequence[Call], evaluator: Evaluator) -> Iterator[list[Any]]:
    names, written = list(refs_in(program.user_outputs)), state_of(program)
    wanted = [*names, *written.values()]
    nodes = program.graph.cone(wanted)
    state: dict[str, Any] = {}
    for sample in sequence:
        start = GraphValues(program, bound(sample, program, program.name) | state, evaluator)
        values = evaluator.nodes(nodes, start, wanted)
        state = {holder: values[name] for holder, name in written.items()}
        yield [values[name] for name in names]
