"""Evaluates nodes with torch."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from inspector.findings import Finding, Quoted, remark
from inspector.formats.tensors.stored import StoredTensor
from inspector.formats.tensors.torch_file import Skipped
from inspector.ir.control_flow import CALL_DELEGATE, COND, GRAD_MODE, MAP, SCAN, is_unknown_construct
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    LoweredModule,
    Node,
    OperatorName,
    Ref,
    TorchConstant,
    Unsupported,
    refs_in,
)
from inspector.ir.writes import results_of, written_by
from inspector.replay.limits import refuse_huge_result
from inspector.replay.live_values import LiveValues
from inspector.replay.operators import (
    SuppliedOperators,
    UnknownOperatorError,
    find_operator,
    is_builtin,
    is_random,
)
from inspector.replay.tensors import load_tensor
from inspector.replay.weight_cache import WeightCache

RANDOM = "random_operator"


@dataclass(frozen=True)
class Missing:
    """Stands for a value that could not be computed, and passes on to all that need it."""

    reason: Finding

    @property
    def unknowable(self) -> bool:
        """True for a random value, which no replay could know."""
        return self.reason.code == RANDOM


class _NotComputedError(Exception):
    def __init__(self, missing: Missing) -> None:
        self.missing = missing


Lookup = Callable[[str], Any]
Apply = Callable[[list[Any]], tuple[Any, ...]]
# Called in place of the plain evaluation, with the node, its arguments, and the operator to apply.
Interceptor = Callable[[Node, list[Any], Apply], tuple[Any, ...]]
# Called after a node, with its inputs by name and its results.
Observer = Callable[[Node, Mapping[str, Any], tuple[Any, ...]], None]
KernelChoice = Callable[[Node], Callable[..., Any] | None]


class Evaluator:
    def __init__(self, operators: SuppliedOperators | None = None, cache_bytes: int = 0) -> None:
        self._cache = WeightCache(cache_bytes) if cache_bytes else None
        self._operators = operators or {}
        self._kernel_for: KernelChoice = lambda node: None

    def following(self, kernel_for: KernelChoice) -> Evaluator:
        """An evaluator that uses a backend's own functions for some nodes."""
        other = copy.copy(self)
        other._kernel_for = kernel_for
        return other

    def share_weights_with(self, other: Evaluator) -> None:
        self._cache = other._cache

    def weights_of(self, program: ExportedGraph, lookup: Lookup | None = None) -> Lookup:
        """Weights stay in the cache while it has room."""
        load, cache = lookup or weight_lookup(program), self._cache

        def cached(name: str) -> Any:
            stored = program.weights.get(name)
            if cache is None or not isinstance(stored, StoredTensor):
                return load(name)
            return cache.weight(stored, program.weight_names[name], lambda: load(name))

        return cached

    def node(self, node: Node, lookup: Lookup, intercept: Interceptor | None = None) -> tuple[Any, ...]:
        """One value for each of the node's outputs, `Missing` where that fails."""
        values = {name: lookup(name) for name in node.inputs}
        missing = next((value for value in values.values() if isinstance(value, Missing)), None)
        if missing is None and _draws_random_numbers(node):
            missing = Missing(remark(RANDOM, op=node.op))
        if missing is None and node.outputs:
            apply = partial(self._guarded, node)
            try:
                args = [_resolve(value, values) for _, value in node.args]
                with torch.no_grad():
                    return intercept(node, args, apply) if intercept else apply(args)
            except _NotComputedError as error:
                missing = error.missing
        return (missing,) * len(node.outputs)

    def nodes(
        self,
        nodes: Sequence[Node],
        lookup: Lookup,
        wanted: Iterable[str],
        intercept: Interceptor | None = None,
        known: Iterable[str] = (),
        observe: Observer | None = None,
    ) -> dict[str, Any]:
        """Evaluates nodes in order. `known` values are looked up, even where a node computes them."""
        wanted, fixed = list(wanted), set(known)
        live = LiveValues([*wanted, *(name for node in nodes for name in node.inputs)])

        def value_of(name: str) -> Any:
            if name not in live:
                live[name] = lookup(name)
            return live[name]

        for node in nodes:
            results = self.node(node, value_of, intercept)
            if observe:
                observe(node, {name: live[name] for name in node.inputs}, results)
            live.keep(pair for pair in zip(node.outputs, results, strict=True) if pair[0] not in fixed)
            live.release(node.inputs)
        return {name: value_of(name) for name in wanted}

    def _guarded(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        try:
            if self._cache and "dequantize" in node.op and self._cache.holds_all(args):
                is_backend_s = self._kernel_for(node) is not None
                # Not by node, so that all graphs of a record share the result.
                key = (
                    node.op,
                    is_backend_s,
                    *(id(each) if isinstance(each, torch.Tensor) else repr(each) for each in args),
                )
                return self._cache.get(key, partial(self._apply, node, args), is_spare=is_backend_s)
            return self._apply(node, args)
        except _NotComputedError:
            raise
        except UnknownOperatorError as error:
            raise _NotComputedError(Missing(error.reason)) from None
        except Exception as error:  # Whatever a file's arguments make torch raise is a result, not a crash.
            cause = Quoted((str(error).strip().splitlines() or [type(error).__name__])[0][:200])
            raise _NotComputedError(Missing(remark("operator_raised", op=node.op, cause=cause))) from None

    def graph(self, graph: Graph, lookup: Lookup) -> list[Any]:
        wanted = list(refs_in(graph.outputs))
        values = self.nodes(graph.cone(wanted), lookup, wanted)
        return [_resolve(output, values) for output in graph.outputs]

    def _apply(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        if node.op in (COND, MAP, SCAN, CALL_DELEGATE, GRAD_MODE):
            result: Any = self._apply_body(node, args)
        elif is_unknown_construct(node):
            raise _NotComputedError(Missing(remark("unknown_construct", op=node.op)))
        elif written_by(node):
            result = self._apply_writing(node, args)
        else:
            refuse_huge_result(node, args)
            result = self._call(node, args)
        results = tuple(_flat(result))
        if len(results) != len(node.outputs):
            raise ValueError(f"it gave {len(results)} results for {len(node.outputs)}")
        return results

    def _apply_writing(self, node: Node, args: list[Any]) -> list[Any]:
        named = dict(zip((key for key, _ in node.args[:-1]), args, strict=False))
        named |= {key: named[key].clone() for key in written_by(node)}
        returned = _flat(find_operator(node.op, self._operators)(**named))
        # The graph may have a placeholder for the result of an operator that returns nothing.
        padding = [torch.empty(0)] * (len(results_of(node)) - len(returned))
        return [*returned, *padding, *(named[key] for key in written_by(node))]

    def _call(self, node: Node, args: list[Any]) -> Any:
        kernel = self._kernel_for(node)
        function = kernel or find_operator(node.op, self._operators)
        if not (kernel or is_builtin(function)) or not all(name for name, _ in node.args):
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
                raise _NotComputedError(failed)
            return results

        if node.op == COND:
            return run(args[1] if args[0] else args[2], args[3])
        if node.op == MAP:
            rows = [run(args[0], [*row, *args[2]]) for row in zip(*args[1], strict=True)]
            return [torch.stack(parts) for parts in zip(*rows, strict=True)]
        if node.op == SCAN:
            body, carried, scanned, shared = args
            rows = []
            for row in zip(*scanned, strict=True):
                results = run(body, [*carried, *row, *shared])
                carried, stacked = results[: len(carried)], results[len(carried) :]
                rows.append(stacked)
            return [*carried, *(torch.stack(parts) for parts in zip(*rows, strict=True))]
        if node.op == GRAD_MODE:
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
            return Missing(remark("pickled_weight", name=name, kind=stored.name))
        return Missing(remark("absent_weight", name=name))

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
    if isinstance(value, OperatorName):
        return value.name
    if isinstance(value, Unsupported):
        raise _NotComputedError(Missing(remark("unsupported_argument", kind=value.kind)))
    if isinstance(value, TorchConstant) and not hasattr(torch, value.name):
        raise _NotComputedError(Missing(remark("unsupported_argument", kind=value.name)))
    return getattr(torch, value.name) if isinstance(value, TorchConstant) else value


def _flat(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in _flat(item)]
    return [] if result is None else [result]
