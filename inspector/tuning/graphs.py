"""What rewrites need to read and edit a graph. The graph is functional, and has its weights as attributes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten


def calls(module: fx.GraphModule, *targets: Any) -> list[fx.Node]:
    return [node for node in module.graph.nodes if node.op == "call_function" and node.target in targets]


def arguments(node: Any) -> dict[str, Any]:
    """By name, with the defaults filled in."""
    schema = node.target._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False))
    return {each.name: each.default_value for each in schema} | given | dict(node.kwargs)


def example(node: Any) -> Any:
    """A tensor with the node's shape and dtype. A quantizer's nodes take them from their input."""
    if "val" in node.meta:
        return node.meta["val"]
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return example(node.args[0])


def is_static_float(node: Any) -> bool:
    tensor = example(node)
    return tensor.dtype == torch.float32 and all(isinstance(size, int) and size for size in tensor.shape)


def constant_value(node: Any) -> torch.Tensor | None:
    """The tensor of a weight, or of a buffer that no method writes to."""
    if not isinstance(node, fx.Node) or node.op != "get_attr" or node.meta.get("is_state"):
        return None
    value = operator.attrgetter(str(node.target))(node.graph.owning_module)
    return value if type(value) in (torch.Tensor, torch.nn.Parameter) else None


def add_constant(before: fx.Node, tensor: torch.Tensor) -> fx.Node:
    module: Any = before.graph.owning_module
    name = f"{before.name}_constant"
    while hasattr(module, name):
        name += "_"
    module.register_buffer(name, tensor.detach().clone(memory_format=torch.contiguous_format))
    with before.graph.inserting_before(before):
        return before.graph.get_attr(name)


def add_call(before: fx.Node, function: Callable[..., Any], *args: Any) -> fx.Node:
    """The new node has the module and the source line of the node that it precedes."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(function, args)
    node.meta = {key: value for key, value in before.meta.items() if key != "val"}
    return node


def redirect(node: fx.Node, function: Callable[..., Any], *args: Any) -> fx.Node:
    """Makes the node call this function instead. The next export traces through it."""
    node.target, node.args, node.kwargs = function, args, {}
    return node
