"""Which blocks of the dumps count, and which method each run belongs to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.formats.etdump import Block, Dump
from inspector.profile.generation import PHASES, Feed

UNNAMED = "method"
_MAX_UNNAMED_METHODS = 1000


@dataclass(frozen=True)
class Chosen:
    """A block that counts. `run` counts its dump's executions from 0; a block of loading has none."""

    dump: Dump
    block: Block
    method: str | None
    run: int | None
    feed: Feed | None = None


@dataclass(frozen=True)
class Selection:
    blocks: list[Chosen]
    set_aside: int
    distorted: frozenset[str | None]
    notes: list[Finding]


def logs_tensors(block: Block) -> bool:
    """Whether values were copied while the clock ran. Program outputs are logged after it stops."""
    events = block.profile_events
    return block.debug_event_count > 0 and len(events) > 0 and int(events["position"][-1]) >= len(events)


def select_blocks(
    dumps: Sequence[Dump],
    method_of: Callable[[Dump, Block], str | None],
    method: str | None,
    warmup: int,
    feeds: Mapping[Dump, Sequence[Feed]],
    phase: str | None,
) -> Selection:
    """`method_of` gives `None` where no file names the method."""
    if warmup < 0:
        raise InspectorError(f"Cannot set aside {warmup} warm-up runs. Give 0 or more.")
    runs = _named_runs(dumps, method_of)
    runs = [replace(run, feed=feeds[run.dump][run.run or 0]) if run.dump in feeds else run for run in runs]
    if phase is not None:
        runs = _of_phase(runs, phase)
    notes = []
    if method is not None and runs:
        names = list(dict.fromkeys(run.method for run in runs))
        if method not in names:
            known = ", ".join(repr(name) for name in names if name) or "a method that only a record can name"
            raise InspectorError(f"{dumps[0].name} has no run of {method!r}. It has runs of {known}.")
        runs = [run for run in runs if run.method == method]
    if failed := sum(not run.block.completed for run in runs):
        whole = [run for run in runs if run.block.completed]
        runs = whole or runs
        notes.append(remark("unfinished_runs_left_out" if whole else "only_unfinished_runs", count=failed))
    logged = [logs_tensors(run.block) for run in runs]
    clean = {run.method for run, flag in zip(runs, logged, strict=True) if not flag}
    kept = [run for run, flag in zip(runs, logged, strict=True) if not flag or run.method not in clean]
    distorted = frozenset(run.method for run in kept if run.method not in clean)
    if distorted:
        notes.append(remark("distorted_timings"))
    elif len(kept) < len(runs):
        notes.append(remark("traced_runs_left_out", count=len(runs) - len(kept)))
    warm = _after_warmup(kept, warmup)
    used = {run.dump for run in warm} or set(dumps)
    loading = [Chosen(dump, block, None, None) for dump in used for block in dump.blocks if not block.is_run]
    order = {dump: index for index, dump in enumerate(dumps)}
    blocks = sorted(loading + warm, key=lambda chosen: (order[chosen.dump], chosen.block.index))
    return Selection(blocks, len(kept) - len(warm), distorted, notes)


def _of_phase(runs: list[Chosen], phase: str) -> list[Chosen]:
    if phase not in PHASES:
        raise InspectorError(f"There is no phase {phase!r}. Choose {' or '.join(PHASES)}.")
    if found := [run for run in runs if run.feed and run.feed.phase == phase]:
        return found
    raise InspectorError(
        f"No run is known to be a {phase}. Timings hold no shapes: add the record, and a dump with the "
        "tensors of the same runs."
    )


def _after_warmup(runs: list[Chosen], warmup: int) -> list[Chosen]:
    seen: Counter[tuple[Dump, str | None]] = Counter()
    warm = []
    for run in runs:
        seen[run.dump, run.method] += 1
        if seen[run.dump, run.method] > warmup:
            warm.append(run)
    remaining = {run.method for run in warm}
    for (dump, method), count in seen.items():
        if method not in remaining:
            raise InspectorError(
                f"Setting aside {warmup} warm-up runs leaves none: {dump.name} has {count}"
                f"{f' of {method!r}' if method else ''}. Set aside fewer."
            )
    return warm


def _named_runs(dumps: Sequence[Dump], method_of: Callable[[Dump, Block], str | None]) -> list[Chosen]:
    unnamed: list[dict[int, str]] = []
    runs = []
    for dump in dumps:
        by_events: dict[tuple[bytes, bytes], str | int] = {}
        for number, block in enumerate(dump.runs):
            events = block.profile_events
            key = (events["instruction"].tobytes(), events["name"].tobytes())
            # Logged shapes can tell apart two methods that run the same kernels.
            if key not in by_events or block.debug_event_count:
                by_events[key] = method_of(dump, block) or _unnamed_method(block, unnamed)
            runs.append((dump, block, by_events[key], number))
    labels = [f"{UNNAMED} {index + 1}" if len(unnamed) > 1 else None for index in range(len(unnamed))]
    return [
        Chosen(dump, block, labels[name] if isinstance(name, int) else name, number)
        for dump, block, name, number in runs
    ]


def _unnamed_method(block: Block, methods: list[dict[int, str]]) -> int:
    """Runs are of one method if they ran the same kernels, but for branches or an early failure."""
    kernels = block.kernel_names()
    partial = "JF_CALL" in kernels.values() or not block.completed
    for index, known in enumerate(methods):
        if known == kernels or (
            partial and all(known.get(key, name) == name for key, name in kernels.items())
        ):
            known |= kernels
            return index
    if len(methods) >= _MAX_UNNAMED_METHODS:
        raise InspectorError(
            f"The runs are of over {_MAX_UNNAMED_METHODS:,} different methods. Pass the dumps of one program."
        )
    methods.append(kernels)
    return len(methods) - 1
