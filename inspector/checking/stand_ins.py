"""The way past a node that blocks: the program without it, so that the rest can still be checked."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.lowering.places import operator_name, operators_in
from inspector.lowering.rebuild import copied, root_name

_ASSERTIONS = ("aten._assert", "aten.sym_constrain_range")


def with_stand_ins(
    program: ExportedProgram, names: Collection[str], inputs: Sequence[Any]
) -> ExportedProgram:
    """Each named node becomes a constant with the value that PyTorch computes for these flat inputs.

    The node's operands become outputs, so that what computes them is still lowered and run. The result
    takes flat inputs of these very sizes.
    """
    module = copy.deepcopy(program.module(check_guards=False))
    graph = module.graph
    graph.set_codegen(fx.graph.CodeGen())
    interpreter = fx.Interpreter(module, garbage_collect_values=False)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        interpreter.run(*map(copied, inputs), enable_io_processing=False)
    values = interpreter.env
    blocked = [node for node in graph.nodes if node.op == "call_function" and _holds_any(module, node, names)]
    operands = [each for node in blocked for each in node.all_input_nodes if each not in blocked]
    computed = [each for each in operands if each.op == "call_function" and torch.is_tensor(values[each])]
    output = graph.output_node()
    output.args = ((*pytree.tree_leaves(output.args[0]), *dict.fromkeys(computed)),)
    for node in blocked:
        # The results of a node with several are read through `getitem`.
        for each in list(node.users) if isinstance(values[node], tuple | list) else [node]:
            _replace(module, each, values[each])
    for node in reversed(graph.nodes):
        is_unwanted = node in blocked or operator_name(node).startswith(_ASSERTIONS)
        if node.op == "call_function" and not node.users and (is_unwanted or not node.is_impure()):
            graph.erase_node(node)
    module.recompile()
    with torch.no_grad():
        return torch.export.export(module, tuple(map(copied, inputs)))


def _holds_any(module: fx.GraphModule, node: fx.Node, names: Collection[str]) -> bool:
    """A `cond` or a loop goes as a whole if a node inside it blocks."""
    attributes = (
        getattr(module, str(each.target), None) for each in node.all_input_nodes if each.op == "get_attr"
    )
    inner = (each for body in attributes if isinstance(body, fx.GraphModule) for each in body.graph.nodes)
    return any(root_name(each) in names for each in (node, *inner) if each.op == "call_function")


def _replace(module: fx.GraphModule, node: fx.Node, value: Any) -> None:
    if torch.is_tensor(value):
        name = f"stand_in_{node.name}"
        module.register_buffer(name, value.detach().clone(memory_format=torch.contiguous_format))
        with module.graph.inserting_before(node):
            value = module.graph.get_attr(name)
    for user in list(node.users):
        user.args, user.kwargs = fx.map_arg(
            (user.args, user.kwargs), lambda each: value if each is node else each
        )


def nodes_named(programs: Collection[ExportedProgram], names: Collection[str]) -> list[fx.Node]:
    return [node for each in programs for node in operators_in(each) if root_name(node) in names]
