"""Evaluates nodes with torch."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from inspector.findings import Quoted, remark
from inspector.formats.tensors.stored import StoredTensor
from inspector.formats.tensors.torch_file import Skipped
from inspector.ir.control_flow import CALL_DELEGATE, COND, GRAD_MODE, MAP, SCAN
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    LoweredModule,
    Node,
    refs_in,
)
from inspector.ir.writes import results_of, written_by
from inspector.replay.live_values import LiveValues
from inspector.replay.missing import Missing, NotComputedError
from inspector.replay.operators import (
    SuppliedOperators,
    UnknownOperatorError,
    find_operator,
)
from inspector.replay.prepared import PreparedNode, resolve
from inspector.replay.tensors import load_tensor
from inspector.replay.weight_cache import WeightCache

_WITH_BODY = frozenset({COND, MAP, SCAN, CALL_DELEGATE, GRAD_MODE})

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
        self._prepared_nodes: dict[Node, PreparedNode] = {}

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
        with torch.no_grad():
            return self._results(node, {name: lookup(name) for name in node.inputs}, intercept)

    def _results(
        self, node: Node, values: Mapping[str, Any], intercept: Interceptor | None
    ) -> tuple[Any, ...]:
        for value in values.values():
            if isinstance(value, Missing):
                return (value,) * len(node.outputs)
        if not node.outputs:
            return ()
        try:
            args = self._prepared(node).arguments(values)
            if intercept:
                return intercept(node, args, partial(self._guarded, node))
            return self._guarded(node, args)
        except NotComputedError as error:
            return (error.missing,) * len(node.outputs)

    def _prepared(self, node: Node) -> PreparedNode:
        if (prepared := self._prepared_nodes.get(node)) is None:
            prepared = self._prepared_nodes[node] = PreparedNode(node, self._operators)
        return prepared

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

        with torch.no_grad():
            for node in nodes:
                inputs = {name: value_of(name) for name in node.inputs}
                results = self._results(node, inputs, intercept)
                if observe:
                    observe(node, inputs, results)
                live.keep(zip(node.outputs, results, strict=True), unless=fixed)
                live.release(node.inputs)
        return {name: value_of(name) for name in wanted}

    def _guarded(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        try:
            if self._cache and "dequantize" in node.op and self._cache.holds_all(args):
                is_backend_s = self._kernel_for(node) is not None
                # Not by node, so that all graphs of a record share the result.
                key = (node.op, is_backend_s, *map(_identity, args))
                return self._cache.get(key, partial(self._apply, node, args), is_spare=is_backend_s)
            return self._apply(node, args)
        except NotComputedError:
            raise
        except UnknownOperatorError as error:
            raise NotComputedError(Missing(error.reason)) from None
        except Exception as error:  # Whatever a file's arguments make torch raise is a result, not a crash.
            cause = Quoted((str(error).strip().splitlines() or [type(error).__name__])[0][:200])
            raise NotComputedError(Missing(remark("operator_raised", op=node.op, cause=cause))) from None

    def graph(self, graph: Graph, lookup: Lookup) -> list[Any]:
        wanted = list(refs_in(graph.outputs))
        values = self.nodes(graph.cone(wanted), lookup, wanted)
        return [resolve(output, values) for output in graph.outputs]

    def _apply(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        prepared = self._prepared(node)
        if node.op in _WITH_BODY:
            result: Any = self._apply_body(node, args)
        elif prepared.is_unknown_construct:
            raise NotComputedError(Missing(remark("unknown_construct", op=node.op)))
        elif prepared.writes:
            result = self._apply_writing(node, args)
        else:
            result = prepared.call(args, self._kernel_for(node))
        results = (result,) if isinstance(result, torch.Tensor) else tuple(_flat(result))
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

    def _apply_body(self, node: Node, args: list[Any]) -> Any:
        def run(
            body: Graph, operands: Sequence[Any], others: Lookup | None = None, names: Sequence[str] = ()
        ) -> list[Any]:
            given = dict(zip(names or body.inputs, operands, strict=True))
            results = self.graph(
                body, lambda name: given[name] if name in given or not others else others(name)
            )
            if failed := next((each for each in results if isinstance(each, Missing)), None):
                raise NotComputedError(failed)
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


def _identity(argument: Any) -> Hashable:
    """Tensors by identity. The text of the others tells 1 from 1.0 and from True."""
    return id(argument) if isinstance(argument, torch.Tensor) else repr(argument)


def _flat(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in _flat(item)]
    return [] if result is None else [result]
