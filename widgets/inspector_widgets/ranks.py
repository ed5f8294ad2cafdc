"""Arranges a small acyclic graph in ranks and columns, the same way every time."""

from __future__ import annotations

import graphlib
import itertools
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

Edges = tuple[tuple[int, int], ...]
# With more bends than this, a box would be mostly lines. Its long edges swing around the ranks instead.
_MOST_BENDS = 600
_SWEEPS, _LOOSE_IN_A_RANK = 3, 3


def arrange(count: int, edges: Edges) -> dict[str, Any]:
    """`spots` holds the rank and column of each child, then of each bend of an edge. `routes` join spots."""
    ranks = _ranks(count, edges)
    has_bends = sum(ranks[end] - ranks[start] - 1 for start, end in edges) <= _MOST_BENDS
    routes = []
    for start, end in edges:
        between = range(ranks[start] + 1, ranks[end]) if has_bends else ()
        routes.append([start, *range(len(ranks), len(ranks) + len(between)), end])
        ranks += between
    columns = _columns(ranks, [pair for route in routes for pair in itertools.pairwise(route)])
    return {"spots": [[rank, column] for rank, column in zip(ranks, columns, strict=True)], "routes": routes}


def _ranks(count: int, edges: Edges) -> list[int]:
    """Each spot stands just below its producers. One without any stands just above its first reader."""
    producers, readers = _neighbors(edges)
    ranks = [0] * count
    for spot in graphlib.TopologicalSorter(dict(producers)).static_order():
        ranks[spot] = max((ranks[each] + 1 for each in producers[spot]), default=0)
    sources = [spot for spot in range(count) if not producers[spot]]
    for spot in (each for each in sources if readers[each]):
        ranks[spot] = min(ranks[each] for each in readers[spot]) - 1
    for at, spot in enumerate(each for each in sources if not readers[each]):
        ranks[spot] = at // _LOOSE_IN_A_RANK
    return ranks


def _columns(ranks: Sequence[int], pieces: Sequence[tuple[int, int]]) -> list[int]:
    """Sweeps up and down, and moves each spot toward its neighbors in the rank before."""
    above, below = _neighbors(pieces)
    layers = [[spot for spot, each in enumerate(ranks) if each == rank] for rank in sorted(set(ranks))]
    columns = {spot: 2 * at for layer in layers for at, spot in enumerate(layer)}
    for order, neighbors in [(layers, above), *[(layers[::-1], below), (layers, above)] * _SWEEPS]:
        for layer in order:
            wanted = {
                spot: statistics.median([columns[each] for each in neighbors[spot]] or [columns[spot]])
                for spot in layer
            }
            columns |= _spread(wanted, columns)
    return [columns[spot] for spot in range(len(ranks))]


def _spread(wanted: Mapping[int, float], columns: Mapping[int, int]) -> dict[int, int]:
    """The columns nearest to the wanted ones that are two apart. Spots that collide move as a group."""
    spots = sorted(wanted, key=lambda spot: (wanted[spot], columns[spot]))
    groups: list[list[float]] = []
    for at, spot in enumerate(spots):
        groups.append([wanted[spot] - 2 * at])
        while len(groups) > 1 and statistics.fmean(groups[-2]) > statistics.fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [round(statistics.fmean(group)) for group in groups for _ in group]
    return {spot: shift + 2 * at for at, (spot, shift) in enumerate(zip(spots, shifts, strict=True))}


def _neighbors(edges: Sequence[tuple[int, int]]) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    before, after = defaultdict(list), defaultdict(list)
    for start, end in edges:
        before[end].append(start)
        after[start].append(end)
    return before, after
