"""Folds a graph into nested boxes: one for each call of a module, and one for each run of repeated blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from inspector_widgets.page import GraphNode

_LEAST_REPEATS = 3
# So many plain nodes in a row, such as an attention mask's, would crowd out the modules beside them.
_LEAST_LOOSE = 10
# A box with more children than this is cut into stretches, which keeps every layout small.
_MOST_CHILDREN, _STRETCH = 60, 30


@dataclass(eq=False)
class Box:
    """A node, or a group of boxes. The children are in an order in which they can be executed."""

    label: str = ""
    module: str = ""
    node: int | None = None
    children: list[Box] = field(default_factory=list)
    repeats: int = 0
    """How many equal blocks it stands for, if it stands for a run of them."""
    is_module: bool = False

    def nodes(self) -> Iterator[int]:
        if self.node is not None:
            yield self.node
        for child in self.children:
            yield from child.nodes()


def fold(nodes: Sequence[GraphNode], inputs: Sequence[Sequence[int]], apart: Collection[int] = ()) -> Box:
    """`inputs` holds each node's producers. A block with one of the nodes `apart` stays out of any run."""
    order = _drawing_order(nodes, inputs)
    root = _by_module(order, inputs, _modules(nodes, inputs, order))
    _Tidier(nodes, {node: at for at, node in enumerate(order)}, set(apart)).tidy(root)
    return root


def without(
    hidden: Collection[int], nodes: Sequence[GraphNode], inputs: Sequence[Sequence[int]]
) -> tuple[list[GraphNode], list[list[int]]]:
    """The same graph, in which the hidden nodes are not drawn and the edges pass through them."""
    passed: list[list[int]] = []
    for producers in inputs:
        sources = (source for each in producers for source in (passed[each] if each in hidden else [each]))
        passed.append(list(dict.fromkeys(sources)))
    return [
        replace(node, kind="bookkeeping") if at in hidden else node for at, node in enumerate(nodes)
    ], passed


def _drawing_order(nodes: Sequence[GraphNode], inputs: Sequence[Sequence[int]]) -> list[int]:
    """Execution order, except that what depends on weights alone comes just before its first reader."""
    constant: set[int] = set()
    for number, node in enumerate(nodes):
        if node.kind == "weight" or (inputs[number] and constant.issuperset(inputs[number])):
            constant.add(number)
    order: dict[int, None] = {}
    for number in sorted(range(len(nodes)), key=constant.__contains__):
        needed, pending = set(), [number]
        while pending:
            if (each := pending.pop()) not in order and each not in needed:
                needed.add(each)
                pending += constant.intersection(inputs[each])
        order |= dict.fromkeys(sorted(needed))
    return [number for number in order if nodes[number].kind not in ("weight", "bookkeeping")]


def _modules(nodes: Sequence[GraphNode], inputs: Sequence[Sequence[int]], order: list[int]) -> dict[int, str]:
    """A node that a pass or a quantizer added has no module of its own, and takes a neighbor's."""
    added = {each for each in order if not nodes[each].placed}
    modules = {each: nodes[each].module for each in order if each not in added}
    for number in order:
        if number in added and (known := [modules[each] for each in inputs[number] if each in modules]):
            modules[number] = known[-1]
    for number in reversed(order):
        for each in added.intersection(inputs[number]):
            modules.setdefault(each, modules.get(number, ""))
    return modules


def _by_module(order: list[int], inputs: Sequence[Sequence[int]], modules: dict[int, str]) -> Box:
    """A module's call ends when a node outside reads from it. So the boxes form no cycle."""
    root = Box()
    calls: dict[tuple[Box, str], Box] = {}
    ended: set[Box] = set()
    paths: dict[int, list[Box]] = {}
    for number in order:
        module = modules.get(number, "")
        path = [root]
        for name in module.split(".") if module else ():
            parent = path[-1]
            if (call := calls.get((parent, name))) is None or call in ended:
                inside = f"{parent.module}.{name}" if parent.module else name
                label = ".".join(inside.split(".")[-2:]) if name.isdigit() else name
                calls[parent, name] = call = Box(label, inside, is_module=True)
                parent.children.append(call)
            path.append(call)
        path[-1].children.append(Box(module=module, node=number))
        paths[number] = path
        for each in inputs[number]:
            ended.update(box for box in paths.get(each, ()) if box not in path)
    return root


@dataclass
class _Tidier:
    nodes: Sequence[GraphNode]
    position: dict[int, int]
    apart: set[int]
    operators: dict[Box, tuple[str, ...]] = field(default_factory=dict)
    last: dict[Box, int] = field(default_factory=dict)

    def tidy(self, box: Box) -> None:
        for child in box.children:
            self.tidy(child)
        box.children.sort(key=self.last.__getitem__)
        members = list(box.nodes())
        self.operators[box] = tuple(self.nodes[each].op for each in members)
        self.last[box] = max(map(self.position.__getitem__, members), default=0)
        if box.is_module and len(box.children) == 1:
            (only,) = box.children
            box.label += only.module.removeprefix(box.module)
            box.module, box.node, box.children = only.module, only.node, only.children
        elif box.children:
            box.children = _in_stretches(list(self._with_runs(box)), box.module)

    def _with_runs(self, box: Box) -> Iterator[Box]:
        has_modules = any(child.children for child in box.children)

        def likeness(child: Box) -> object:
            if has_modules and child.node is not None and not child.label:
                return child if child.node in self.apart or self.nodes[child.node].kind == "input" else None
            is_block = child.children and self.apart.isdisjoint(child.nodes())
            return self.operators[child] if is_block else child

        for kind, alike in itertools.groupby(box.children, likeness):
            run = list(alike)
            if kind is None:
                is_long = len(run) >= _LEAST_LOOSE
                yield from [_group(_in_stretches(run, box.module), box.module)] if is_long else run
            elif _LEAST_REPEATS <= len(run) < len(box.children):
                yield _group(_in_stretches(run, box.module), box.module, run)
            else:
                box.repeats = len(run) if len(run) >= _LEAST_REPEATS else box.repeats
                yield from run


def _group(children: list[Box], module: str, spanned: list[Box] | None = None) -> Box:
    first, last = (spanned or children)[0], (spanned or children)[-1]
    label = f"{first.label.partition(' … ')[0]} … {last.label.rpartition(' … ')[2].rpartition('.')[2]}"
    return Box(label if first.label and last.label else "", module, None, children, len(spanned or ()))


def _in_stretches(children: list[Box], module: str) -> list[Box]:
    while len(children) > _MOST_CHILDREN:
        size = math.ceil(len(children) / math.ceil(len(children) / _STRETCH))
        children = [_group(children[at : at + size], module) for at in range(0, len(children), size)]
    return children
