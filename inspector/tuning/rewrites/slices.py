"""Operators that only pick or regroup values become slices and reshapes, which backends have."""

from __future__ import annotations

from typing import Any

from torch import fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    add_call,
    arguments,
    aten,
    calls,
    example,
    is_static_float,
    redirect,
)


def use_slices(module: fx.GraphModule) -> list[fx.Node]:
    """Writes select, split, squeeze and unsqueeze of float32 tensors of fixed size as slices and reshapes."""
    changed = []
    for node in calls(module, aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims):
        if is_static_float(node):
            changed.append(redirect(node, aten.reshape.default, node.args[0], list(example(node).shape)))
    for node in calls(module, aten.select.int):
        given = arguments(node)
        if is_static_float(given["self"]) and isinstance(given["index"], int):
            changed.append(slice_instead(node, given["self"], given["dim"], given["index"], 1))
    for node in calls(module, aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int):
        source, axis = node.args[0], arguments(node)["dim"]
        if is_static_float(source):
            lengths = [1 if node.target == aten.unbind.int else each.shape[axis] for each in example(node)]
            for part in list(node.users):
                index: Any = part.args[1]
                slice_instead(part, source, axis, sum(lengths[:index]), lengths[index])
            changed.append(node)
    return changed


def slice_instead(node: fx.Node, source: Any, axis: int, start: int, length: int) -> fx.Node:
    start += example(source).shape[axis] if start < 0 else 0
    part = add_call(node, aten.slice.Tensor, source, axis % example(source).dim(), start, start + length)
    return redirect(node, aten.reshape.default, part, list(example(node).shape))


REWRITE = TuningChange(
    "selections as slices",
    ChangeStep.REWRITE,
    use_slices,
    condition="The sizes and the index are fixed, so the same values are picked.",
    edit="x[:, i : i + 1].reshape(shape)  # in place of x[:, i], split or unbind",
)
