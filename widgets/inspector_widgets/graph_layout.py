"""Arranges the children of each box in ranks and columns. The browser adds the sizes."""

from __future__ import annotations

import itertools
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from inspector_widgets.folding import Box

Edges = tuple[tuple[int, int], ...]
# A box whose edges are longer than this, in sum, would take fast-sugiyama seconds.
_MOST_SPANNED = 1500


def layout_document(root: Box, inputs: Sequence[Sequence[int]]) -> dict[str, Any]:
    """`Folding` in browser/types.d.ts. Boxes with the same edges share one layout."""
    edges, entered = _edges_by_box(root, inputs)
    shapes: dict[tuple[int, Edges], int] = {}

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

    return {"root": written(root), "layouts": list(itertools.starmap(arrange, shapes))}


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


def arrange(count: int, edges: Edges) -> dict[str, Any]:
    """`spots` holds the rank and column of each child, then of each bend of an edge. `routes` join spots."""
    # fast-sugiyama has no release for Python 3.10.
    if sys.version_info < (3, 11) or sum(abs(end - start) for start, end in edges) > _MOST_SPANNED:
        return {
            "spots": [[rank, 0] for rank in range(count)],
            "routes": [each for each in edges if each[0] < each[1]],
        }
    from fast_sugiyama import from_edges

    spots: dict[int, tuple[int, float]] = {}
    routes = []
    left, next_bend = 0.0, count
    # The library numbers the bends, so the children go by text.
    named = [(str(start), str(end)) for start, end in edges]
    for positions, width, _, pieces in (
        from_edges(named, vertex_spacing=2, dummy_vertices=True) if named else ()
    ):
        heights = sorted({y for _, (_, y) in positions}, reverse=True)
        numbers = {}
        for name, (x, y) in sorted(positions, key=lambda each: each[1]):
            numbers[name] = int(name) if isinstance(name, str) else next_bend
            next_bend += not isinstance(name, str)
            spots[numbers[name]] = heights.index(y), left + x
        left += width + 2
        joined = [(numbers[start], numbers[end]) for start, end in pieces or ()]
        after_bend = {start: end for start, end in joined if start >= count}
        for route in (list(piece) for piece in joined if piece[0] < count):
            while route[-1] >= count:
                route.append(after_bend[route[-1]])
            routes.append(route)
    for at, alone in enumerate(sorted(set(range(count)) - set(spots))):
        spots[alone] = divmod(at, 3)[0], left + 2 * (at % 3)
    return {"spots": [spots[number] for number in range(next_bend)], "routes": routes}
