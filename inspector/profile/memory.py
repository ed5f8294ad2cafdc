"""A method's memory plan: where each tensor lies, how long it lives, and how much is live at once."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from inspector.formats.etdump import Dump
from inspector.formats.program import Plan
from inspector.profile.lifetimes import Lifetime, find_lifetimes

ALLOCATOR_COLUMNS = ("allocator", "block", "allocations", "bytes", "largest")


@dataclass(frozen=True)
class MemoryPlan:
    method: str
    arenas: dict[int, int]
    lifetimes: list[Lifetime]
    live: list[int]
    """Bytes in use during each instruction."""
    clash: tuple[int, Lifetime, Lifetime] | None
    """The first instruction at which two tensors that are both needed overlap in part, and those two."""

    @property
    def planned(self) -> int:
        return sum(self.arenas.values())

    @property
    def peak(self) -> int:
        return max(self.live)

    @property
    def peak_instruction(self) -> int:
        return self.live.index(self.peak)


def memory_plan(plan: Plan, output_counts: Mapping[int, int | None] | None = None) -> MemoryPlan:
    lifetimes = find_lifetimes(plan, output_counts or {})
    arenas = {arena: size for arena, size in enumerate(plan.arena_sizes) if arena and size}
    stretches = _stretches(lifetimes)
    changes = [0] * (max(len(plan.instructions), 1) + 1)
    for first, last, life in stretches:
        changes[first] += life.size
        changes[last + 1] -= life.size
    # ExecuTorch plans the body of a loop or a branch apart, and can lay it over what is still needed.
    # Elsewhere an overlap is a backend's own doing, and an input that nothing reads is never needed.
    needed = [stretch for stretch in stretches if stretch[2].role != "input" or stretch[1]]
    clash = _first_clash(needed) if any(each.kind == "jump" for each in plan.instructions) else None
    return MemoryPlan(plan.name, arenas, lifetimes, list(accumulate(changes[:-1])), clash)


def _stretches(lifetimes: list[Lifetime]) -> list[tuple[int, int, Lifetime]]:
    """When each piece of memory is in use, in order. An operator that works in place gives one two values."""
    every = [(first, last, life) for life in lifetimes if life.size for first, last in life.stretches]
    counted_until: dict[tuple[int, int, int], int] = {}
    found = []
    for first, last, life in sorted(every, key=lambda stretch: stretch[0]):
        first = max(first, counted_until.get(life.place, -1) + 1)
        if first <= last:
            found.append((first, last, life))
            counted_until[life.place] = last
    return found


def _first_clash(stretches: list[tuple[int, int, Lifetime]]) -> tuple[int, Lifetime, Lifetime] | None:
    moments = [(first, True, life) for first, _, life in stretches]
    moments += [(last + 1, False, life) for _, last, life in stretches]
    live: list[Lifetime] = []
    for instruction, begins, life in sorted(moments, key=lambda moment: moment[:2]):
        at = bisect_left(live, life.place, key=lambda other: other.place)
        if not begins:
            del live[at]
            continue
        for neighbor in filter(life.overlaps, live[max(at - 1, 0) : at + 1]):
            return instruction, neighbor, life
        live.insert(at, life)
    return None


def allocator_rows(dumps: Iterable[Dump]) -> list[dict[str, Any]]:
    """For each allocator and kind of block, the block in which it handed out the most."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for dump in dumps:
        for block in dump.blocks if len(dump.events.allocations.rows) else ():
            sizes: dict[str, list[int]] = defaultdict(list)
            for size, _, number in block.allocation_events.tolist():
                known = 1 <= number <= len(block.allocators)
                sizes[block.allocators[number - 1] if known else f"allocator {number}"].append(size)
            for name, taken in sizes.items():
                row = {"allocations": len(taken), "bytes": sum(taken), "largest": max(taken)}
                if sum(taken) >= rows.get((name, block.name), row)["bytes"]:
                    rows[name, block.name] = {"allocator": name, "block": block.name, **row}
    return list(rows.values())
