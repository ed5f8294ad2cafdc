"""Arithmetic on columns of intervals: counters that wrap, nesting, and statistics by group."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.errors import InspectorError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

WRAP = 2.0**32
_MAX_DEPTH = 256
_AT_ONCE = 1 << 14
STATISTICS = ("count", "mean", "p50", "p90", "min", "max")


def difference(later: NDArray[Any], earlier: NDArray[Any]) -> Floats:
    """Subtracts before converting: a float cannot hold a time stamp since 1970 to the nanosecond."""
    signed: NDArray[np.int64] = (later - earlier).view(np.int64)
    return signed.astype(np.float64)


def group_starts(groups: NDArray[Any]) -> Indices:
    """Where each stretch of equal values begins."""
    return np.flatnonzero(np.concatenate([[len(groups) > 0], groups[1:] != groups[:-1]]))


def unwrap(end: Floats, duration: Floats) -> tuple[Floats, Floats]:
    """The ends and durations of one block's events, in the order they ended, on a 32-bit counter."""
    end = end + WRAP * np.cumsum(np.diff(end, prepend=end[0]) < 0)
    return end, duration % WRAP


def self_times(block: NDArray[Any], start: Floats, end: Floats) -> Floats:
    """Each interval's length less that of the intervals directly inside it.

    Of two equal intervals the later one is the outer one, as events are written when they end.
    """
    # Whole blocks, a few at a time: short columns stay in the processor's cache.
    cuts = np.unique(np.searchsorted(block, block[::_AT_ONCE]))[1:]
    pieces = zip(*(np.split(column, cuts) for column in (block, start, end)), strict=True)
    return np.concatenate([_self_times(*piece) for piece in pieces])


def _self_times(block: NDArray[Any], start: Floats, end: Floats) -> Floats:
    length = end - start
    # A coarse clock makes long rows of empty intervals, which hold nothing and take nothing.
    order = np.flatnonzero(length)
    block, start, end = block[order], start[order], end[order]
    if ((block[1:] == block[:-1]) & (end[1:] < end[:-1])).any():
        by_end = np.lexsort((-start, end, block))
        order, start = order[by_end], start[by_end]
    length[order] -= np.bincount(_parents(block, start), length[order], len(order) + 1)[:-1]
    return length


def _parents(block: NDArray[Any], start: Floats) -> Indices:
    """In order of ending, an interval's parent is the next that began no later. One past the last is none."""
    count = len(start)
    parent = np.arange(1, count + 1)
    parent[group_starts(block) - 1] = count
    start = np.append(start, -np.inf)
    searching = np.flatnonzero(start[parent] > start[:-1])
    # Each round takes over the candidate's own candidate, and so doubles the distance covered.
    for _ in range(_MAX_DEPTH):
        if not len(searching):
            return parent
        parent[searching] = further = parent[parent[searching]]
        searching = searching[start[further] > start[searching]]
    raise InspectorError(f"The dump's events nest over {_MAX_DEPTH} deep. Check the code that opens them.")


class Grouped:
    """Values sorted within their groups, which count from 0 and are never empty."""

    def __init__(self, groups: NDArray[Any], values: Floats, size: int) -> None:
        self._counts = np.bincount(groups, minlength=size)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._values = values[np.argsort(groups.astype(np.min_scalar_type(size)), kind="stable")]
        for group in np.flatnonzero(self._counts > 1).tolist():
            self.values(group).sort()

    def values(self, group: int) -> Floats:
        return self._values[self._firsts[group] : self._firsts[group] + self._counts[group]]

    def quantile(self, fraction: float) -> Floats:
        rank = (self._counts - 1) * fraction
        below, above = (self._values[self._firsts + way(rank).astype(np.intp)] for way in (np.floor, np.ceil))
        found: Floats = below + (above - below) * (rank % 1)
        return found

    def statistics(self) -> list[dict[str, Any]]:
        if not len(self._counts):
            return []
        means = np.add.reduceat(self._values, self._firsts) / self._counts
        columns = [self._counts, means, *map(self.quantile, (0.5, 0.9, 0.0, 1.0))]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [dict(zip(STATISTICS, row, strict=True)) for row in rows]


def column_statistics(samples: list[Floats]) -> list[dict[str, Any]]:
    """The statistics of each of several samples."""
    if not samples:
        return []
    groups = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    return Grouped(groups, np.concatenate(samples), len(samples)).statistics()
