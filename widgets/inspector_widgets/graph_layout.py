"""Writes a folded graph for the browser, with a layout for each box. The browser adds the sizes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from inspector_widgets.folding import Box
from inspector_widgets.ranks import Edges, arrange


def layout_document(**foldings: tuple[Box, Sequence[Sequence[int]]]) -> dict[str, Any]:
    """Each root as a `Folding` of browser/types.d.ts. Boxes with the same edges share one layout."""
    shapes: dict[tuple[int, Edges], int] = {}
    roots = {name: _written(root, inputs, shapes) for name, (root, inputs) in foldings.items()}
    return {**roots, "layouts": list(itertools.starmap(arrange, shapes))}


def _written(root: Box, inputs: Sequence[Sequence[int]], shapes: dict[tuple[int, Edges], int]) -> Any:
    edges, entered = _edges_by_box(root, inputs)

    def written(box: Box) -> dict[str, Any] | int:
        if box.node is not None and not box.label:
            return box.node
        document: dict[str, Any] = {"label": box.label, "module": box.module}
        if box.node is not None:
            return document | {"node": box.node}
        count, joined = len(box.children), edges[box]
        if len(entered[box]) > 1:
            # One more spot stands for what comes from outside. Without it a residual edge would not show.
            count, joined = count + 1, joined | {(count, child) for child in entered[box]}
        shape = shapes.setdefault((count, tuple(sorted(joined))), len(shapes))
        children = list(map(written, box.children))
        return document | {
            "children": children,
            "layout": shape,
            "repeats": box.repeats,
            "is_module": box.is_module,
        }

    return written(root)


def _edges_by_box(
    root: Box, inputs: Sequence[Sequence[int]]
) -> tuple[dict[Box, set[tuple[int, int]]], dict[Box, set[int]]]:
    """Each box's edges between its children, and the children that read from outside it."""
    paths: dict[int, tuple[tuple[Box, int], ...]] = {}

    def visit(box: Box, path: tuple[tuple[Box, int], ...]) -> None:
        if box.node is not None:
            paths[box.node] = path
        for at, child in enumerate(box.children):
            visit(child, (*path, (box, at)))

    visit(root, ())
    edges, entered = defaultdict(set), defaultdict(set)
    for node, path in paths.items():
        for producer in inputs[node]:
            for depth, ((box, start), (_, end)) in enumerate(
                zip(paths.get(producer, ()), path, strict=False)
            ):
                if start != end:
                    edges[box].add((start, end))
                    for inner, child in path[depth + 1 :]:
                        entered[inner].add(child)
                    break
    return edges, entered
