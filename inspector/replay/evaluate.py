"""Evaluates nodes with torch."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inspector.formats.stored import StoredTensor
from inspector.formats.torch_file import Skipped
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    LoweredModule,
    Node,
    Ref,
    TorchConstant,
    Unsupported,
    refs_in,
)
from inspector.mapping.unroll import CALL_DELEGATE, COND, MAP
from inspector.replay.limits import refuse_huge_result
from inspector.replay.operators import (
    SuppliedOperators,
    UnknownOperatorError,
    find_operator,
    is_builtin,
    is_random,
)
from inspector.replay.tensors import load_tensor

_GRAD_MODE = "higher_order.wrap_with_set_grad_enabled"


@dataclass(frozen=True)
class Missing:
    """Stands for a value that could not be computed, and passes on to all that need it."""

    reason: str
    # True for a value that no replay could know, such as a random one.
    unknowable: bool = False


Lookup = Callable[[str], Any]
# Called in place of the plain evaluation, with the node, its arguments by name, and the operator to apply.
Interceptor = Callable[[Node, list[Any], Callable[[list[Any]], tuple[Any, ...]]], tuple[Any, ...]]


class Evaluator:
    def __init__(self, operators: SuppliedOperators | None = None) -> None:
        self._operators = operators or {}

    def node(self, node: Node, lookup: Lookup, intercept: Interceptor | None = None) -> tuple[Any, ...]:
        """One value for each of the node's outputs, `Missing` where that fails."""
        values = {name: lookup(name) for name in node.inputs}
        missing = next((value for value in values.values() if isinstance(value, Missing)), None)
        if missing is None and _draws_random_numbers(node):
            missing = Missing(f"{node.op} is random or uninitialized", unknowable=True)
        if missing is not None or not node.outputs:
            return (missing,) * len(node.outputs)
        try:
            args = [_resolve(value, values) for _, value in node.args]
            with torch.no_grad():
                if intercept is None:
                    return self._apply(node, args)
                return intercept(node, args, lambda changed: self._apply(node, changed))
        except UnknownOperatorError as error:
            missing = Missing(
                f"{error}: import the library that defines it, or pass operators={{name: function}}"
            )
        except Exception as error:  # Whatever a file's arguments make torch raise is a result, not a crash.
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            missing = Missing(f"{node.op} cannot be replayed: {cause}")
        return (missing,) * len(node.outputs)

    def nodes(
        self,
        nodes: Sequence[Node],
        lookup: Lookup,
        wanted: Iterable[str],
        intercept: Interceptor | None = None,
        known: Iterable[str] = (),
    ) -> dict[str, Any]:
        """Evaluates nodes in order and frees each value after its last use. `known` values are looked up."""
        wanted, fixed = list(wanted), set(known)
        uses = Counter(name for node in nodes for name in node.inputs) + Counter(wanted)
        live: dict[str, Any] = {}

        def value_of(name: str) -> Any:
            if name not in live:
                live[name] = lookup(name)
            return live[name]

        for node in nodes:
            results = self.node(node, value_of, intercept)
            live.update(
                (n, r) for n, r in zip(node.outputs, results, strict=True) if uses[n] and n not in fixed
            )
            for name in node.inputs:
                uses[name] -= 1
                if not uses[name]:
                    live.pop(name, None)
        return {name: value_of(name) for name in wanted}

    def graph(self, graph: Graph, lookup: Lookup) -> list[Any]:
        wanted = list(refs_in(graph.outputs))
        values = self.nodes(graph.cone(wanted), lookup, wanted)
        return [_resolve(output, values) for output in graph.outputs]

    def _apply(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        if node.op in (COND, MAP, CALL_DELEGATE, _GRAD_MODE):
            result: Any = self._apply_body(node, args)
        else:
            refuse_huge_result(node, args)
            result = self._call(node, args)
        results = tuple(_flat(result))
        if len(results) != len(node.outputs):
            raise ValueError(f"it gave {len(results)} results for {len(node.outputs)}")
        return results

    def _call(self, node: Node, args: list[Any]) -> Any:
        function = find_operator(node.op, self._operators)
        if not is_builtin(function) or not all(name for name, _ in node.args):
            return _call_supplied(function, node, args)
        named = {name: value for (name, _), value in zip(node.args, args, strict=True)}
        for argument in function._schema.arguments if isinstance(function, torch._ops.OpOverload) else ():
            # Other nodes read the same tensor, so an operator that writes to its argument gets a copy.
            if argument.is_write and isinstance(named.get(argument.name), torch.Tensor):
                named[argument.name] = named[argument.name].clone()
        return function(**named)

    def _apply_body(self, node: Node, args: list[Any]) -> Any:
        def run(
            body: Graph, operands: Sequence[Any], others: Lookup | None = None, names: Sequence[str] = ()
        ) -> list[Any]:
            given = dict(zip(names or body.inputs, operands, strict=True))
            results = self.graph(
                body, lambda name: given[name] if name in given or not others else others(name)
            )
            if failed := next((each for each in results if isinstance(each, Missing)), None):
                raise ValueError(failed.reason)
            return results

        if node.op == COND:
            return run(args[1] if args[0] else args[2], args[3])
        if node.op == MAP:
            rows = [run(args[0], [*row, *args[2]]) for row in zip(*args[1], strict=True)]
            return [torch.stack(parts) for parts in zip(*rows, strict=True)]
        if node.op == _GRAD_MODE:
            return run(args[1], args[2:])
        lowered: LoweredModule = args[0]
        names = [each.name for each in lowered.program.user_inputs]
        return run(lowered.program.graph, args[1:], weight_lookup(lowered.program), names)[
            -len(node.outputs) :
        ]


def weight_lookup(program: ExportedGraph) -> Lookup:
    """Reads a weight from the record each time, so that none outlives its use."""

    def lookup(name: str) -> Any:
        stored = program.weights.get(name)
        if isinstance(stored, StoredTensor):
            return load_tensor(stored)
        if isinstance(stored, Skipped):
            return Missing(f"the weight {name} is a pickled {stored.name}, which is not loaded")
        return Missing(f"the record has no value for {name}")

    return lookup


def _call_supplied(function: Callable[..., Any], node: Node, args: list[Any]) -> Any:
    """Arguments go by name where the function has those names, and in order where it does not."""
    named = dict(zip((name for name, _ in node.args), args, strict=True))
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


def _resolve(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, Ref):
        return values[value.name]
    if isinstance(value, tuple):
        return [_resolve(item, values) for item in value]
    if isinstance(value, Unsupported):
        raise TypeError(f"it has an argument of the kind {value.kind}")
    return getattr(torch, value.name) if isinstance(value, TorchConstant) else value


def _flat(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in _flat(item)]
    return [] if result is None else [result]
