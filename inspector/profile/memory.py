"""A method's memory plan: where each tensor lies, how long it lives, and how much is live at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeGuard

from inspector.findings import Finding, place, remark
from inspector.formats.etdump import Dump
from inspector.formats.files import Files
from inspector.formats.program import Plan, PlannedTensor
from inspector.mapping.instructions import map_instructions
from inspector.mapping.lifetimes import Lifetime, find_lifetimes
from inspector.mapping.method import Method

ALLOCATOR_COLUMNS = ("allocator", "block", "allocations", "bytes", "largest")
# A bound is worth tightening when it is this many times the largest input that ran.
_LOOSE_BOUND = 2


@dataclass(frozen=True)
class MemoryPlan:
    method: str
    arenas: dict[int, int]
    lifetimes: list[Lifetime]
    live: list[int]
    """Bytes in use during each instruction."""
    clash: tuple[int, Lifetime, Lifetime] | None
    """The first instruction whose result overwrites a tensor still needed; that tensor; the result."""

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
    clash = _first_clash(lifetimes)
    return MemoryPlan(plan.name, arenas, lifetimes, list(accumulate(changes[:-1])), clash)


def dynamic_bound(plan: Plan, files: Files) -> Finding | None:
    """Names the dynamic input that is allowed to be the largest, since memory is planned for that size."""
    inputs = {at: each for at, index in enumerate(plan.inputs) if _is_dynamic(each := plan.values[index])}
    if not inputs:
        return None
    position, tensor = max(inputs.items(), key=lambda item: math.prod(item[1].sizes))
    found = remark("dynamic_bound", method=plan.name, input=position, bound=shape_text(tensor.sizes))
    runs = [run for run in files.captured.runs if run.method == plan.name] if files.captured else []
    given = (getattr(each, "sizes", ()) for run in runs for each in run.inputs[position : position + 1])
    largest = max(given, key=math.prod, default=())
    ratio = math.prod(tensor.sizes) / max(math.prod(largest), 1)
    if not largest or ratio < _LOOSE_BOUND:
        return found
    return found.with_remedy("tighten_bound", seen=shape_text(largest), ratio=ratio)


def _is_dynamic(value: object) -> TypeGuard[PlannedTensor]:
    return isinstance(value, PlannedTensor) and value.dynamic


def shape_text(sizes: Iterable[int]) -> str:
    return "×".join(map(str, sizes))


def unsafe_plan(plan: Plan, method: Method | None) -> Finding | None:
    """Names the first tensor that the plan overwrites while it is needed, and the writer."""
    clash = _first_clash(method.lifetimes if method else find_lifetimes(plan, {}))
    if clash is None:
        return None
    instruction, victim, _ = clash
    rows = {each.instruction: each for each in map_instructions(method)} if method else {}
    wrote, lost = rows.get(instruction), rows.get(-1 if victim.producer is None else victim.producer)
    found = remark(
        "unsafe_memory_plan",
        method=plan.name,
        writer=place(wrote.module, wrote.op, wrote.source) if wrote else remark("an_operator"),
        instruction=instruction,
        victim=remark("result_of", place=place(lost.module, lost.op, lost.source))
        if lost
        else remark("program_value", index=victim.value),
        last=victim.last,
    )
    return found.about(aten_nodes=(name for each in (wrote, lost) if each for name in each.aten_nodes))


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


def _first_clash(lifetimes: list[Lifetime]) -> tuple[int, Lifetime, Lifetime] | None:
    """ExecuTorch plans the body of a loop or a branch apart, and can lay it over what is still needed."""
    live: list[Lifetime] = []
    written = (life for life in lifetimes if life.role != "state")
    for life in sorted(written, key=lambda each: (each.first, each.role != "input")):
        # A tensor whose last reader writes over it is changed in place.
        live = [other for other in live if other.last > life.first]
        victim = next(
            (each for each in live if each.is_live(life.producer or 0) and each.overlaps(life)), None
        )
        if victim and life.producer is not None:
            return life.producer, victim, life
        live.append(life)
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
