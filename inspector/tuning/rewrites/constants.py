"""What does not depend on the inputs is computed once, at export."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    add_constant,
    constant_value,
)


def fold_constants(module: fx.GraphModule) -> list[fx.Node]:
    """Stores the result of each node that reads only constants, unless that adds more than a megabyte."""
    values: dict[fx.Node, Any] = {}
    folded = []
    for node in module.graph.nodes:
        if (value := constant_value(node)) is not None:
            values[node] = value
        elif is_foldable(node) and all(each in values for each in node.all_input_nodes):
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            result = node.target(*args, **kwargs)
            if 0 < bytes_in(result) <= bytes_in((args, kwargs)) + 2**20:
                values[node] = result
                folded.append(node)
    for node in reversed(folded):
        if node.users and isinstance(values[node], Tensor):
            node.replace_all_uses_with(add_constant(node, values[node]))
        if not node.users:
            module.graph.erase_node(node)
    return folded


def is_foldable(node: Any) -> bool:
    """Other libraries' operators stay: folding a dequantize node would store the float weight again."""
    return (
        node.op == "call_function"
        and getattr(node.target, "namespace", "aten") == "aten"
        and torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ())
        and not node.is_impure()
        and not any(user.op == "output" for user in node.users)
    )


def bytes_in(values: Any) -> int:
    return sum(
        each.numel() * each.itemsize for each in pytree.tree_leaves(values) if isinstance(each, Tensor)
    )


REWRITE = TuningChange(
    "constants folded",
    ChangeStep.REWRITE,
    fold_constants,
    condition="The node is not random, and reads only weights and buffers that no method writes to.",
    edit="self.register_buffer(name, value)  # computed once, in __init__",
)
