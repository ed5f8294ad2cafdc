"""Ways to shrink a sequence that fails. `fails` should remember its answers."""

from __future__ import annotations

import bisect as sorted_search
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
Fails = Callable[[tuple[T, ...]], bool]


def bisect(items: tuple[T, ...], fails: Fails[T]) -> tuple[T, ...]:
    """Where the first half passes, the second is taken to fail. That saves a trial at each level."""
    suffixes = [items]
    while len(suffixes[-1]) > 1:
        current = suffixes[-1]
        first, second = current[: len(current) // 2], current[len(current) // 2 :]
        suffixes = [first] if fails(first) else [*suffixes, second]
    if fails(suffixes[-1]):
        return suffixes[-1]
    # Some level fails while both of its halves pass.
    passing = sorted_search.bisect_left(
        suffixes, True, 1, len(suffixes) - 1, key=lambda each: not fails(each)
    )
    level = suffixes[passing - 1]
    return _around(level, len(level) // 2, fails)


def node_by_node(items: tuple[T, ...], fails: Fails[T]) -> tuple[T, ...]:
    return next(((item,) for item in items if fails((item,))), None) or bisect(items, fails)


def growing_prefixes(items: tuple[T, ...], fails: Fails[T]) -> tuple[T, ...]:
    prefix = next(items[:length] for length in range(1, len(items) + 1) if fails(items[:length]))
    return prefix[-1:] if fails(prefix[-1:]) else _around(prefix, len(prefix) - 1, fails)


def _around(items: tuple[T, ...], seam: int, fails: Fails[T]) -> tuple[T, ...]:
    """The fault needs items on both sides of the seam, and fused nodes are near to it."""
    reach = 1
    while not fails(items[max(seam - reach, 0) : seam + reach]):
        reach *= 2
    before, after = items[max(seam - reach, 0) : seam], items[seam : seam + reach]
    before = _needed(before, lambda part: fails(part + after))
    return before + _needed(after, lambda part: fails(before + part))


def _needed(items: tuple[T, ...], fails: Fails[T]) -> tuple[T, ...]:
    """Leaves out ever smaller stretches, until no item can go."""
    size = len(items) // 2
    while size:
        start = 0
        while start < len(items) and len(items) > size:
            rest = items[:start] + items[start + size :]
            items, start = (rest, start) if fails(rest) else (items, start + size)
        size //= 2
    return items


STRATEGIES = {"bisect": bisect, "nodes": node_by_node, "prefixes": growing_prefixes}
