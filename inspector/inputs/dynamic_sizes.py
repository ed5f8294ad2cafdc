"""Finds the sizes that a program's dynamic tensors had, by replaying inputs, for the repair of a dump."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import torch

from inspector.formats.files import Files
from inspector.formats.program import Plan, PlannedTensor
from inspector.formats.repair.layout import logged_tensors
from inspector.inputs.calls import GraphSignatures, read_calls
from inspector.inputs.sources import stored_candidates
from inspector.ir.graph import ExportedGraph, Node
from inspector.mapping.boundary import align, input_count
from inspector.mapping.instructions import static_placement
from inspector.mapping.method import methods_of
from inspector.mapping.placement import Placement
from inspector.replay.evaluate import Evaluator, weight_lookup


def replayed_sizes(files: Files, plan: Plan) -> Iterator[dict[int, tuple[int, ...]]]:
    """Sizes by value id, for each set of inputs that the files hold."""
    methods = methods_of(files.record, files.program) if files.record else {}
    if plan.name not in methods:
        return
    method = methods[plan.name]
    placement = static_placement(method)
    names = _graph_values(placement, plan)
    calls = read_calls(files.inputs, GraphSignatures({name: each.program for name, each in methods.items()}))
    given = (call.bind(method.program) for call in calls if call.fits(method.program))
    for inputs in chain(given, (each.values for each in stored_candidates(files, method, 0))):
        sizes = _sizes_in_replay(placement.program, inputs)
        yield {value_id: sizes[name] for value_id, name in names.items() if name in sizes}


def _graph_values(placement: Placement, plan: Plan) -> dict[int, str]:
    """The name in the graph of each value that the program logs."""
    outputs = (getattr(each, "name", None) for each in reversed(placement.graph.outputs))
    names: dict[int, str | None] = dict(zip(reversed(plan.outputs), outputs, strict=False))
    for position, step in enumerate(placement.steps):
        values: list[str | None] = [name for node in placement.members[position] for name in node.outputs]
        if step.is_delegate:
            boundary, logged = placement.boundaries[position], step.logged or ()
            split = input_count(step, boundary)
            values = align(placement.graph, boundary.inputs, logged[:split])
            values += align(placement.graph, boundary.outputs, logged[split:])
        for value_id, name in zip(
            logged_tensors(plan, plan.instructions[step.instruction]), values, strict=False
        ):
            names.setdefault(value_id, name)
    planned = ((value_id, plan.values[value_id], name) for value_id, name in names.items())
    return {
        i: name
        for i, tensor, name in planned
        if name and isinstance(tensor, PlannedTensor) and tensor.dynamic
    }


def _sizes_in_replay(program: ExportedGraph, inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    sizes = {name: tuple(each.shape) for name, each in inputs.items() if isinstance(each, torch.Tensor)}

    def note_sizes(node: Node, _: Mapping[str, Any], results: tuple[Any, ...]) -> None:
        named = zip(node.outputs, results, strict=True)
        sizes.update((name, tuple(each.shape)) for name, each in named if isinstance(each, torch.Tensor))

    weight = weight_lookup(program)
    Evaluator().nodes(
        program.graph.nodes,
        lambda name: inputs[name] if name in inputs else weight(name),
        (),
        observe=note_sizes,
    )
    return sizes
