"""Finds the function for an operator's name. A name in a file never reaches anything but arithmetic."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.ir.control_flow import GLUE, STACK, WRITE_BACK
from inspector.replay.language_ops import LANGUAGE_OPS, MODULES
from inspector.replay.quantize_ops import QUANTIZE_OPS

Operator = Callable[..., Any]
SuppliedOperators = Mapping[str, Operator]


class UnknownOperatorError(InspectorError):
    def __init__(self, reason: Finding) -> None:
        super().__init__(reason)
        self.reason = reason


def _to_dim_order_copy(
    self: torch.Tensor, dtype: torch.dtype | None = None, dim_order: Sequence[int] | None = None, **_: Any
) -> torch.Tensor:
    order = list(dim_order or range(self.dim()))
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return self.to(dtype or self.dtype).permute(order).contiguous().permute(inverse)


def _empty_dim_order(size: Sequence[int], dtype: torch.dtype | None = None, **_: Any) -> torch.Tensor:
    return torch.zeros(size, dtype=dtype)


def _on_numbers(function: Operator) -> Operator:
    def apply(*args: Any, **named: Any) -> Any:
        numbers = (*args, *named.values())
        if not all(isinstance(number, int | float) and abs(number) < 2**63 for number in numbers):
            raise TypeError("symbolic arithmetic on something other than a size")
        return function(*numbers)

    return apply


_ARITHMETIC = ("add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "pos", "and_", "or_")
_SYMBOLIC: dict[str, Operator] = {
    **{
        f"_operator.{name}": getattr(operator, name)
        for name in (*_ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge")
    },
    "_operator.pow": lambda base, exponent: base ** min(exponent, 64),
    "torch.sym_int": int,
    "torch.sym_float": float,
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch.sym_not": operator.not_,
    "torch.sym_ite": lambda test, yes, no: yes if test else no,
    "torch._sym_sqrt": math.sqrt,
    **{f"math.{name}": getattr(math, name) for name in ("floor", "ceil", "trunc")},
}
_FIXED: dict[str, Operator] = {
    **QUANTIZE_OPS,
    **LANGUAGE_OPS,
    **{name: _on_numbers(function) for name, function in _SYMBOLIC.items()},
    "dim_order_ops._to_dim_order_copy.default": _to_dim_order_copy,
    "dim_order_ops._clone_dim_order.default": _to_dim_order_copy,
    "dim_order_ops._empty_dim_order.default": _empty_dim_order,
    GLUE: lambda value: value,
    WRITE_BACK: lambda value: value,
    STACK: torch.stack,
    "aten.sym_size.int": lambda self, dim: self.shape[dim],
    "aten.sym_numel.default": lambda self: self.numel(),
    # Replay keeps torch's own layouts, which a recorded view may not fit.
    "aten.view.default": lambda self, size: self.reshape(size),
    "aten._unsafe_view.default": lambda self, size: self.reshape(size),
    "aten._unsafe_index.Tensor": lambda self, indices: torch.ops.aten.index.Tensor(self, indices),
}

_FIXED_FUNCTIONS = frozenset(_FIXED.values())
_NAME = re.compile(r"([A-Za-z]\w*)\.((?:__[a-z]+__)|_?[A-Za-z]\w*)\.([A-Za-z]\w*)", re.ASCII)
# Namespaces of torch's own that talk to files, processes, devices or the profiler, or skip checks.
_CLOSED_NAMESPACE = re.compile(
    r"prims?|c10d\w*|profiler|debug\w*|inductor\w*|export|onnx\w*|streams|symm_mem|fsdp|cuda\w*|mkl\w*|onednn|"
    r"quantized|sparse|static_runtime|rngprims|higher_order|test|ao|prepacked|semi_structured|triton\w*"
)
_UNCHECKED = re.compile(
    r"unsafe|sparse|nested|mkldnn|_alias$|^set(_|$)|resize|from_file|backward|fbgemm|_packed|_test_|^_print"
)
# ATen's text arguments that choose a mode. Any other, such as a file name, closes the operator.
_MODES = frozenset(
    {"approximate", "rounding_mode", "reduce", "mode", "padding", "equation", "indexing", "side", "norm"}
    | {"interpolation", "UPLO", "ord", "p", "pad_mode", "padding_side"}
)


def find_operator(name: str, supplied: SuppliedOperators) -> Operator:
    """The user's own functions go by `namespace.name` or `namespace.name.overload`."""
    for key in (name, name.rpartition(".")[0]):
        for spelling in (key, key.replace(".", "::", 1)):
            if spelling in supplied:
                return supplied[spelling]
    if name in _FIXED:
        return _FIXED[name]
    return _registered(name)


def takes_float64(name: str) -> bool:
    """ATen's operators raise where they do not, and ours are plain torch."""
    return name.startswith("aten.") or name in _FIXED


def is_builtin(function: Operator) -> bool:
    """Whether the function takes its arguments under the names in the operator's schema."""
    return isinstance(function, torch._ops.OpOverload) or (
        isinstance(function, Hashable) and function in _FIXED_FUNCTIONS
    )


@lru_cache(maxsize=2048)
def _registered(name: str) -> Operator:
    parts = _NAME.fullmatch(name)
    if parts is None or _CLOSED_NAMESPACE.fullmatch(parts[1]) or _UNCHECKED.search(parts[2]):
        raise UnknownOperatorError(remark("closed_operator", op=name))
    found: Any = torch.ops
    for part in parts.groups():
        # Each level is checked, so that a name cannot walk on to Python attributes.
        if not isinstance(found, type(torch.ops) | torch._ops._OpNamespace | torch._ops.OpOverloadPacket):
            break
        found = getattr(found, part, None)
    if not isinstance(found, torch._ops.OpOverload):
        module = MODULES.get(parts[1])
        code = "unimported_operator" if module else "unknown_operator"
        raise UnknownOperatorError(remark(code, op=name, module=module))
    texts = {argument.name for argument in found._schema.arguments if "str" in str(argument.type)}
    # Operators that only TorchScript knows, such as `aten.save`, have no kernel in the dispatcher.
    if (parts[1] == "aten" and not texts <= _MODES) or not torch._C._dispatch_has_kernel(found.name()):
        raise UnknownOperatorError(remark("closed_operator", op=name))
    return found


@lru_cache(maxsize=2048)
def is_random(name: str) -> bool:
    """Whether two correct runs may give different results. Dropout and attention depend on an argument."""
    if "empty" in name:
        return True
    try:
        found = _registered(name)
    except UnknownOperatorError:
        return False
    return torch.Tag.nondeterministic_seeded in getattr(found, "tags", ())
