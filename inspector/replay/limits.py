"""A few bytes of a file can ask for terabytes, through a size argument or through broadcasting."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import torch

from inspector.ir.graph import Node

MAX_RESULT_ELEMENTS = 2**31
_SIZE_LISTS = ("size", "output_size", "shape")
_SCALING_LISTS = ("repeats", "scale_factors")
_PADDINGS = ("pad", "padding")
_COUNTED = ("linspace", "logspace", "eye")
_PRODUCTS = ("mm", "bmm", "addmm")
_BROADCASTING = frozenset(
    {"add", "sub", "mul", "div", "pow", "where", "maximum", "minimum", "atan2", "fmod", "remainder"}
    | {"eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "bitwise_and", "bitwise_or"}
)


def can_be_huge(node: Node) -> bool:
    """Whether the result can be much larger than any input."""
    has_sizes = any(name in (*_SIZE_LISTS, *_SCALING_LISTS, *_PADDINGS) for name, _ in node.args)
    return has_sizes or node.base_op in (*_BROADCASTING, *_PRODUCTS, *_COUNTED, "arange")


def refuse_huge_result(node: Node, args: list[Any]) -> None:
    named = {name: value for (name, _), value in zip(node.args, args, strict=True)}
    shapes = [tuple(value.shape) for value in args if isinstance(value, torch.Tensor)]
    if max(_estimates(node.base_op, named, shapes), default=0) > MAX_RESULT_ELEMENTS:
        raise ValueError(f"its result would have over {MAX_RESULT_ELEMENTS:,} elements")


def _estimates(op: str, named: dict[str, Any], shapes: list[tuple[int, ...]]) -> Iterator[float]:
    first = shapes[0] if shapes else ()
    for name, value in named.items():
        if isinstance(value, list) and name in (*_SIZE_LISTS, *_SCALING_LISTS):
            yield math.prod(max(abs(n), 1) for n in value) * (
                math.prod(first) if name in _SCALING_LISTS else 1
            )
        elif isinstance(value, list) and name in _PADDINGS and value:
            widest = 2 * max(map(abs, value))
            padded = len(value) // 2 if name == "pad" else len(value)
            yield math.prod(size + widest * (dim < padded) for dim, size in enumerate(reversed(first)))
    if op == "arange":
        yield abs((named.get("end", 0) - named.get("start", 0)) / (named.get("step") or 1))
    elif op in _COUNTED:
        yield named.get("steps") or named.get("n", 0) * named.get("m", named.get("n", 0))
    elif op in _BROADCASTING:
        yield math.prod(max(sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1))
    elif op in _PRODUCTS and len(shapes) > 1 and shapes[-1]:
        yield math.prod(shapes[-2][:-1]) * shapes[-1][-1]
