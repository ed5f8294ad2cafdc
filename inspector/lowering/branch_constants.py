"""Works around ExecuTorch's serializer, which fails on a Python number inside `cond`, `map` or `scan`.

`to_edge` turns such a number into a tensor attribute of the body, and a record cannot hold those.
"""

from __future__ import annotations

import torch
from torch import fx
from torch.export import ExportedProgram


def lift_branch_constants(program: ExportedProgram) -> None:
    """Makes each such tensor a constant of the program, which the body gets as an operand."""
    from executorch.exir.program._program import lift_constant_tensor_pass

    if _move_out_of_bodies(program.graph_module):
        lift_constant_tensor_pass(program)


def _move_out_of_bodies(module: fx.GraphModule) -> bool:
    moved = False
    for node in list(module.graph.nodes):
        attributes = (
            getattr(module, str(each.target)) for each in node.all_input_nodes if each.op == "get_attr"
        )
        bodies = [each for each in attributes if isinstance(each, fx.GraphModule)]
        for body in bodies:
            _move_out_of_bodies(body)
            for constant in body.graph.find_nodes(op="get_attr"):
                if isinstance(getattr(body, constant.target), torch.Tensor):
                    _pass_as_operand(module, node, bodies, body, constant)
                    moved = True
    return moved


def _pass_as_operand(
    module: fx.GraphModule,
    call: fx.Node,
    bodies: list[fx.GraphModule],
    owner: fx.GraphModule,
    constant: fx.Node,
) -> None:
    name, tensor = f"{call.name}_number_{len(call.args[-1])}", getattr(owner, str(constant.target))  # type: ignore[arg-type]
    module.register_buffer(name, tensor)
    with module.graph.inserting_before(call):
        operand = module.graph.get_attr(name)
    operand.meta["val"] = constant.meta.get("val", tensor)
    call.args = (*call.args[:-1], [*call.args[-1], operand])  # type: ignore[misc]
    # Both branches of a `cond` take the same operands.
    for body in bodies:
        with body.graph.inserting_before(next(each for each in body.graph.nodes if each.op != "placeholder")):
            holder = body.graph.placeholder(name)
        holder.meta["val"] = operand.meta["val"]
        if body is owner:
            constant.replace_all_uses_with(holder)
            body.graph.erase_node(constant)
        body.recompile()
    module.recompile()
