"""Works out once how to call a node's operator. A generation evaluates each node about a hundred times."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from inspector.findings import remark
from inspector.ir.control_flow import is_unknown_construct
from inspector.ir.graph import Node, OperatorName, Ref, TorchConstant, Unsupported, refs_in
from inspector.ir.writes import written_by
from inspector.replay.limits import can_be_huge, refuse_huge_result
from inspector.replay.missing import RANDOM, Missing, NotComputedError
from inspector.replay.operators import Operator, SuppliedOperators, find_operator, is_builtin, is_random


class PreparedNode:
    def __init__(self, node: Node, operators: SuppliedOperators) -> None:
        if _draws_random_numbers(node):
            raise NotComputedError(Missing(remark(RANDOM, op=node.op)))
        self._node, self._operators = node, operators
        self.is_unknown_construct, self.writes = is_unknown_construct(node), bool(written_by(node))
        self._names = [name for name, _ in node.args]
        self._can_be_huge = can_be_huge(node)
        self._variables = {
            position: value for position, (_, value) in enumerate(node.args) if list(refs_in(value))
        }
        self._constants = [
            None if position in self._variables else resolve(value, {})
            for position, (_, value) in enumerate(node.args)
        ]

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        args = self._constants.copy()
        for position, value in self._variables.items():
            args[position] = resolve(value, values)
        return args

    def call(self, args: list[Any], kernel: Operator | None) -> Any:
        """`kernel` is a backend's own function, which takes the place of the operator."""
        if self._can_be_huge:
            refuse_huge_result(self._node, args)
        named = dict(zip(self._names, args, strict=True))
        if "" in named or not (kernel or self._is_builtin):
            return _call_supplied(kernel or self._function, self._names, args)
        if kernel:
            return kernel(**named)
        for name in self._written_in_place:
            # Other nodes read the same tensor, so an operator that writes to its argument gets a copy.
            if isinstance(named.get(name), torch.Tensor):
                named[name] = named[name].clone()
        return self._function(**named)

    @cached_property
    def _function(self) -> Operator:
        return find_operator(self._node.op, self._operators)

    @cached_property
    def _is_builtin(self) -> bool:
        return is_builtin(self._function)

    @cached_property
    def _written_in_place(self) -> list[str]:
        function = self._function
        arguments = function._schema.arguments if isinstance(function, torch._ops.OpOverload) else ()
        return [each.name for each in arguments if each.is_write]


def resolve(value: Any, values: Mapping[str, Any]) -> Any:
    """An argument as torch takes it."""
    if isinstance(value, Ref):
        return values[value.name]
    if isinstance(value, tuple):
        return [resolve(item, values) for item in value]
    if isinstance(value, OperatorName):
        return value.name
    if isinstance(value, Unsupported):
        raise NotComputedError(Missing(remark("unsupported_argument", kind=value.kind)))
    if isinstance(value, TorchConstant) and not hasattr(torch, value.name):
        raise NotComputedError(Missing(remark("unsupported_argument", kind=value.name)))
    return getattr(torch, value.name) if isinstance(value, TorchConstant) else value


def _call_supplied(function: Operator, names: Sequence[str], args: list[Any]) -> Any:
    """Arguments go by name where the function has those names, and in order where it does not."""
    # Later calls get the same lists, and the user's function might change one.
    args = [list(each) if isinstance(each, list) else each for each in args]
    named = dict(zip(names, args, strict=True))
    try:
        inspect.signature(function).bind(**named)
    except (TypeError, ValueError):
        return function(*args)
    return function(**named) if "" not in named else function(*args)


def _draws_random_numbers(node: Node) -> bool:
    if not is_random(node.op):
        return False
    if "dropout" in node.op or "rrelu" in node.op or node.base_op in ("lstm", "gru", "rnn_tanh", "rnn_relu"):
        return bool(node.arg("train", node.arg("training"))) and node.arg("p", node.arg("dropout", 1)) != 0
    return "attention" not in node.op or bool(node.arg("dropout_p"))
