"""Opens exported programs for editing, and exports the edited modules again."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from inspector.lowering.quantize import dynamic_sizes
from inspector.tuning.graphs import aten, calls


def functional(programs: Mapping[str, ExportedProgram]) -> dict[str, ExportedProgram]:
    """Without in-place operators, so that a node's value is all that its readers depend on."""
    return {method: program.run_decompositions({}) for method, program in programs.items()}


def editable(programs: Mapping[str, ExportedProgram], method: str) -> fx.GraphModule:
    """Methods share buffers, so a buffer that any of them writes to is state in all of them."""
    state = {name for each in programs.values() for name in each.graph_signature.buffers_to_mutate.values()}
    module: Any = programs[method].module(check_guards=False)
    for node in module.graph.find_nodes(op="get_attr"):
        node.meta["is_state"] = node.target in state
    for node in calls(module, aten._assert_tensor_metadata.default):
        module.graph.erase_node(node)
    # A view needs certain strides, which an edit before it may change.
    for node in calls(module, aten.view.default, aten._unsafe_view.default):
        node.target = aten.reshape.default
    return module  # type: ignore[no-any-return]


def edited(
    programs: Mapping[str, ExportedProgram], edit: Callable[[fx.GraphModule, str], fx.GraphModule]
) -> dict[str, ExportedProgram]:
    """`programs` are functional, and stay as they are. `edit` takes a module and the name of its method."""
    results = {}
    for method, program in programs.items():
        module = edit(editable(programs, method), method)
        module.graph.eliminate_dead_code()
        # A new module takes only the weights that the graph still reads.
        module = fx.GraphModule(module, module.graph)
        args, kwargs = program.example_inputs
        results[method] = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_sizes(program))
        if largest_sizes(results[method]) != largest_sizes(program):
            raise ValueError(f"the edited {method} does not take all the input sizes of the original")
    return results


def largest_sizes(program: ExportedProgram) -> list[list[Any]]:
    """For each input: its static sizes, and in a tuple the upper bound of each dynamic one."""
    names = program.graph_signature.user_inputs
    inputs = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    return [
        [
            size if isinstance(size, int) else (size.node.shape_env.bound_sympy(size.node.expr).upper,)
            for size in each.shape
        ]
        for each in inputs
        if isinstance(each, torch.Tensor)
    ]
