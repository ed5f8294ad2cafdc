"""Copies that change nothing are removed, such as those that dropout leaves in evaluation mode."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    aten,
    calls,
    constant_value,
    example,
)


def remove_copies(module: fx.GraphModule) -> list[fx.Node]:
    """Skips each node whose result equals its input. A copy that protects an input or a buffer stays."""
    changed = []
    copying = (aten.clone.default, aten._to_copy.default)
    for node in calls(module, *copying, aten.alias.default, aten.expand.default):
        source: Any = node.args[0]
        before, after = example(source), example(node)
        if (
            before.dtype == after.dtype
            and statically_known_true(sym_eq(before.shape, after.shape))
            and node.kwargs.get("memory_format") in (None, torch.preserve_format)
            and not (node.target in copying and may_be_written(source))
            and not any(user.op == "output" for user in node.users)
        ):
            node.replace_all_uses_with(source)
            module.graph.erase_node(node)
            changed.append(node)
    return changed


def may_be_written(node: Any) -> bool:
    """Whether it may be a view of an input or a buffer. In a functional graph, only those are written to."""
    while node.target is operator.getitem or getattr(node.target, "is_view", False):
        node = node.args[0]
    return node.op in ("placeholder", "get_attr") and constant_value(node) is None


REWRITE = TuningChange(
    "needless copies removed",
    ChangeStep.REWRITE,
    remove_copies,
    condition="The result has its input's values, shape and dtype, and nothing writes to either.",
)
