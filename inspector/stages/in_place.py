"""Rewrites a graph that writes in place, as ATen graphs do, so that each value is made once and stays.

After `x[0] = y` the graph goes on reading `x`, and views of it. Here each of those gets a new version.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from inspector.ir.graph import ExportedGraph, Graph, Node, Ref, make_node, map_refs, refs_in
from inspector.ir.writes import WRITES, written_by
from inspector.replay.evaluate import Evaluator
from inspector.replay.language_ops import WRITTEN_ARGUMENTS
from inspector.replay.operators import UnknownOperatorError, find_operator

_TO_BASE, _TO_VIEW = "alias.copy.to_base", "alias.copy.to_view"


class AliasEvaluator(Evaluator):
    """Also knows the nodes that `without_writes` adds."""

    def _apply(self, node: Node, args: list[Any]) -> tuple[Any, ...]:
        if node.op == "aten.to.device":
            # Graphs are read without their devices, and this overload needs one.
            args = ["cpu" if key == "device" else arg for (key, _), arg in zip(node.args, args, strict=True)]
        if node.op not in (_TO_BASE, _TO_VIEW) or not isinstance(args[0], Node):
            return super()._apply(node, args)
        view_node, position, view, base, *others = args
        if node.op == _TO_BASE:
            base = base.clone()
        again = super()._apply(view_node, [base, *others])[position]
        if node.op == _TO_BASE:
            again.copy_(view)
            return (base,)
        # `reshape`, `to` and `contiguous` may have made a copy, which a write does not reach.
        return (again if again.untyped_storage().data_ptr() == base.untyped_storage().data_ptr() else view,)


def without_writes(program: ExportedGraph) -> ExportedGraph:
    """Buffers and inputs that were written to become `mutations`."""
    rewriter = _Rewriter(program.graph)
    written = {name: rewriter.latest(name) for name in program.graph.inputs if rewriter.latest(name) != name}
    return replace(
        program,
        graph=rewriter.graph,
        user_outputs=rewriter.renamed(program.user_outputs),
        mutations={**written, **program.mutations},
    )


@lru_cache(maxsize=2048)
def _aliasing(op: str) -> tuple[tuple[str, ...], bool]:
    """The arguments that an operator writes to, and whether it may return a view of its first."""
    if op in WRITTEN_ARGUMENTS:
        return WRITTEN_ARGUMENTS[op], False
    try:
        schema = getattr(find_operator(op, {}), "_schema", None)
    except UnknownOperatorError:
        return (), False
    if schema is None or not schema.arguments:
        return (), op == "aten.view.default"
    written = tuple(each.name for each in schema.arguments if each.is_write)
    return written, not written and schema.arguments[0].alias_info is not None


def _written(node: Node) -> list[str]:
    keys = () if written_by(node) else _aliasing(node.op)[0]
    return [name for key in keys for name in refs_in(node.arg(key))]


def _last_uses(graph: Graph) -> dict[str, int]:
    """For each value, the last node that reads it or an alias made from it."""
    last = dict.fromkeys(refs_in(graph.outputs), len(graph.nodes))
    for index, node in reversed(list(enumerate(graph.nodes))):
        through = [last.get(name, 0) for name in node.outputs] if any(_aliasing(node.op)) else []
        for name in node.inputs:
            last[name] = max(last.get(name, 0), index, *through)
    return last


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._nodes: list[Node] = []
        self._tensors = dict(graph.tensors)
        self._last_use = _last_uses(graph)
        # A tensor goes by its first name in all of these.
        self._first_name: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        self._base: dict[str, tuple[str, Node]] = {}
        self._views: dict[str, list[str]] = {}
        for index, node in enumerate(graph.nodes):
            self._add(index, node)
        self.graph = Graph(graph.inputs, tuple(self._nodes), self.renamed(graph.outputs), self._tensors)

    def latest(self, name: str) -> str:
        return self._latest.get(self._first_name.get(name, name), name)

    def renamed(self, value: Any) -> Any:
        if isinstance(value, Graph):
            return _Rewriter(value).graph
        return map_refs(value, lambda name: Ref(self.latest(name)))

    def _add(self, index: int, node: Node) -> None:
        args = tuple((key, self.renamed(value)) for key, value in node.args)
        targets = [self._first_name.get(name, name) for name in _written(node)]
        outputs, keys = (
            node.outputs,
            tuple(key for key in _aliasing(node.op)[0] if isinstance(node.arg(key), Ref)),
        )
        if len(targets) == len(outputs) == 1 and node.op.startswith("aten."):
            self._first_name[outputs[0]] = targets[0]
            self._latest[targets[0]] = outputs[0]
        elif targets:
            # A list of written tensors gets too few outputs, so what reads it is reported as not replayed.
            versions = {target: f"{target}@{len(self._nodes)}" for target in targets}
            args, outputs = (*args, (WRITES, keys)), (*outputs, *versions.values())
            self._latest |= versions
            self._tensors |= {
                new: self._tensors[old] for old, new in versions.items() if old in self._tensors
            }
        self._nodes.append(make_node(node.name, node.op, args, outputs, node.handle, node.metadata))
        for target in targets:
            self._spread(target, node, index)
        if _aliasing(node.op)[1] and node.args and isinstance(first := node.args[0][1], Ref):
            base = self._first_name.get(first.name, first.name)
            self._base.update(dict.fromkeys(node.outputs, (base, node)))
            self._views.setdefault(base, []).extend(node.outputs)

    def _spread(self, written: str, writer: Node, index: int) -> None:
        line = [written]
        while line[-1] in self._base:
            base = self._base[line[-1]][0]
            self._new_version(base, writer, _TO_BASE, self._view_args(line[-1]))
            line.append(base)
        pending = list(line)
        while pending:
            for view in self._views.get(pending.pop(), ()):
                if view not in line and self._last_use.get(view, 0) > index:
                    self._new_version(view, writer, _TO_VIEW, self._view_args(view))
                    pending.append(view)

    def _view_args(self, view: str) -> list[Any]:
        node = self._base[view][1]
        return [node, node.outputs.index(view), Ref(view), *(value for _, value in node.args)]

    def _new_version(self, name: str, writer: Node, op: str, args: Sequence[Any]) -> None:
        version = f"{name}@{len(self._nodes)}"
        renamed = tuple(("", self.renamed(each)) for each in args)
        self._nodes.append(make_node(writer.name, op, renamed, (version,), writer.handle, writer.metadata))
        self._latest[name] = version
        if name in self._tensors:
            self._tensors[version] = self._tensors[name]
