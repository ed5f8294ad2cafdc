"""A profile before it is shown: timings, each event's place in the model, and the memory plans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from inspector.backends import author_of, backend_of
from inspector.backends.portable import PORTABLE
from inspector.backends.record import InnerEvent
from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.formats.etdump import KERNEL_PREFIX, is_kernel_event
from inspector.formats.files import Files
from inspector.mapping.method import Method
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.events import DELEGATE, KERNEL, LOADING, Event
from inspector.profile.generation import PREFILL, keeps_tokens
from inspector.profile.memory import MemoryPlan, dynamic_bound, memory_plan, unsafe_plan
from inspector.profile.places import MethodMap, Place, place_of
from inspector.profile.selection import Selection
from inspector.profile.sizes.table import Sizes, sizes_of
from inspector.profile.timings import Timings

MetadataParser = Callable[[list[Any]], Any]
Row = dict[str, Any]
UNKNOWN_BACKEND = "delegate"
INFERRED = "inferred"
_SLOW_RUN = 1.5
_SLOW_RUN_DEVIATIONS = 6


@dataclass(frozen=True, eq=False)
class Analysis:
    files: Files
    # The one method that the user asked for.
    method: str | None
    maps: Mapping[str, MethodMap]
    selection: Selection
    timings: Timings
    metadata_parser: MetadataParser | None
    file_notes: Sequence[Finding]
    # Every method of the record, whether it ran or not.
    methods: Mapping[str, Method]

    @property
    def run_count(self) -> int:
        return sum(map(len, self.timings.runs.values()))

    @cached_property
    def has_graph(self) -> bool:
        return any(known.method for known in self.maps.values())

    @cached_property
    def memory(self) -> list[MemoryPlan]:
        found = []
        for name, known in self.maps.items():
            if self.files.program and name in self.files.program.methods:
                delegates = known.method.maps.delegates if known.method else {}
                counts = {index: delegate.output_count for index, delegate in delegates.items()}
                found.append(memory_plan(self.files.program.methods[name], counts))
        return found

    @cached_property
    def sizes(self) -> Sizes | None:
        return sizes_of(self.files, self.methods) if self.files.program else None

    @cached_property
    def display(self) -> tuple[str, float]:
        """The unit in which people read this profile, and the factor to it."""
        typical = [float(np.median(self.timings.run_times(method))) for method in self.timings.runs]
        return self.timings.clock.readable(max(typical, default=0.0))

    @cached_property
    def places(self) -> list[Place]:
        """One for each event."""
        events = self.timings.events
        by_instruction: dict[tuple[str | None, int], list[int]] = defaultdict(list)
        for index, event in enumerate(events):
            if event.instruction is not None:
                by_instruction[event.method, event.instruction].append(index)
        places = [Place()] * len(events)
        for (method, instruction), indices in by_instruction.items():
            found = _place_events(
                [events[index] for index in indices], self.maps.get(method or ""), instruction
            )
            for index, place in zip(indices, found, strict=True):
                places[index] = place
        return places

    @cached_property
    def typical(self) -> dict[int, float]:
        """Each event's median self time over the runs. One stalled run does not move it."""
        timings, found = self.timings, dict[int, float]()
        for method in timings.runs:
            medians = np.median(timings.self_by_run(method), axis=1)
            found |= zip(timings.events_of(method), medians.tolist(), strict=True)
        return found

    @cached_property
    def _typical_runs(self) -> dict[str | None, float]:
        return {
            method: sum(map(self.typical.__getitem__, self.timings.events_of(method)))
            for method in self.timings.runs
        }

    def typical_figures(self, method: str | None, time: float | None) -> Row:
        """The columns `typical` and `share`. The shares of a method's events add up to 1."""
        whole = self._typical_runs.get(method)
        return {"typical": time, "share": time / whole if whole and time is not None else None}

    @cached_property
    def rows(self) -> list[Row]:
        """`self` and `typical` are times in one run, where the other figures are for each occurrence."""
        timings = self.timings
        self_sums = np.bincount(timings.event, timings.self_time, len(timings.events)).tolist()
        rows = []
        for index, figures in enumerate(timings.durations.statistics()):
            event, place = timings.events[index], self.places[index]
            loading = event.kind == LOADING
            repeats = figures["count"] if loading else len(timings.runs[event.method])
            rows.append(
                {
                    "method": event.method,
                    "instruction": event.instruction,
                    "name": event.name,
                    "kind": event.kind,
                    "op": place.op,
                    "module": place.module,
                    "source": place.source,
                    "backend": place.backend,
                    **figures,
                    "self": self_sums[index] / repeats if event.nested else None,
                    **self.typical_figures(event.method, self.typical.get(index)),
                    "unit": event.unit,
                    "debug_handles": list(place.debug_handles),
                    "edge_nodes": list(place.edge_nodes),
                    "aten_nodes": list(place.aten_nodes),
                    "delegate_id": event.delegate_id,
                    "timing": event.timing,
                    "pairing": place.pairing,
                    "metadata": self._metadata.get(index),
                }
            )
        return rows

    @cached_property
    def _metadata(self) -> dict[int, Any]:
        """What the parser makes of each event's metadata, or without one its first occurrence's bytes."""
        timeline, event = self.timings.timeline, self.timings.event
        if not timeline.in_delegate.any():
            return {}
        lengths = np.concatenate(
            [chosen.block.profile_events["metadata_length"] for chosen in timeline.blocks]
        )
        carriers = np.flatnonzero(timeline.in_delegate & (lengths > 0))
        indices, firsts = np.unique(event[carriers], return_index=True)
        if self.metadata_parser is None:
            pairs = zip(indices.tolist(), carriers[firsts].tolist(), strict=True)
            return {index: timeline.metadata(entry) for index, entry in pairs}
        raw: dict[int, list[Any]] = defaultdict(list)
        for entry in np.flatnonzero(np.isin(event, indices)).tolist():
            raw[int(event[entry])].append(timeline.metadata(entry) or "")
        parsed = {}
        for index, occurrences in raw.items():
            try:
                parsed[index] = self.metadata_parser(occurrences)
            except Exception as error:
                raise InspectorError(
                    f"delegate_metadata_parser failed on {self.timings.events[index].name!r}: {error!r}. "
                    "It must take a list with the bytes of each occurrence."
                ) from error
        return parsed

    @cached_property
    def notes(self) -> list[Finding]:
        notes = [*self.file_notes, *self.selection.notes, *self.timings.notes]
        for method in self.timings.runs:
            notes += self._slow_runs(method)
        for plan in self.memory:
            known = self.maps[plan.method].method
            if self.files.program and plan.clash:
                notes += filter(None, [unsafe_plan(self.files.program.methods[plan.method], known)])
            if self.files.program:
                notes += filter(None, [dynamic_bound(self.files.program.methods[plan.method], self.files)])
        if any((place.pairing or "").startswith(INFERRED) for place in self.places):
            notes.append(remark("inferred_event_nodes"))
        return notes

    @cached_property
    def steps(self) -> list[Row]:
        """Each run of a language model whose tokens are known."""
        timings = self.timings
        timed = (
            (timings.timeline.blocks[block], time)
            for method, blocks in timings.runs.items()
            for block, time in zip(blocks, timings.run_times(method).tolist(), strict=True)
        )
        return [
            {
                "run": run.run,
                "method": run.method,
                "phase": run.feed.phase,
                **run.feed._asdict(),
                "time": time,
            }
            for run, time in sorted(timed, key=lambda pair: pair[0].run or 0)
            if run.feed
        ]

    def _slow_runs(self, method: str | None) -> list[Finding]:
        timings, name = self.timings, method or "the method"
        feeds = [timings.timeline.blocks[block].feed for block in timings.runs[method]]
        prefills = [at for at, feed in enumerate(feeds) if feed and feed.phase == PREFILL]
        times, events = timings.run_times(method), timings.events_of(method)
        median = float(np.median(times))
        if len(times) < 3 or not median:
            return []
        notes = []
        limit = max(_SLOW_RUN * median, median + _SLOW_RUN_DEVIATIONS * float(np.median(abs(times - median))))
        slow = [at for at in np.argsort(-times).tolist() if times[at] > limit and at not in prefills]
        others = float(np.median(times[1:]))
        if not self.selection.set_aside and 0 < others * _SLOW_RUN < times[0] and 0 not in prefills:
            known = self.maps.get(method or "", MethodMap()).method
            code = (
                "first_run_may_be_prefill"
                if known and keeps_tokens(known) and not feeds[0]
                else "slow_first_run"
            )
            notes.append(remark(code, method=name, ratio=times[0] / others))
            slow = [at for at in slow if at]
        typical = np.array([self.typical[index] for index in events])
        runs = []
        for at in slow:
            event = timings.events[events[int((timings.self_by_run(method)[:, at] - typical).argmax())]]
            run = timings.timeline.blocks[timings.runs[method][at]].run
            runs.append(
                remark(
                    "slow_run",
                    run=run,
                    ratio=times[at] / median,
                    event=event.name.removeprefix(KERNEL_PREFIX),
                )
            )
        return [*notes, remark("runs_stand_out", method=name, runs=tuple(runs))] if runs else notes


def _place_events(events: list[Event], known: MethodMap | None, instruction: int) -> list[Place]:
    """The places of all the events of one instruction."""
    known = known or MethodMap()
    whole = known.places.get(instruction, Place())
    kernel = next((event.name for event in events if is_kernel_event(event.name)), None)
    if any(event.kind == DELEGATE for event in events):
        authors = (author_of(InnerEvent(event.name), whole.backend).identifier for event in events)
        backend = next(filter(None, authors), UNKNOWN_BACKEND)
        whole = replace(whole, backend=backend, op=DELEGATE_CALL)
    elif any(event.kind == KERNEL for event in events):
        op = whole.op or (kernel.removeprefix(KERNEL_PREFIX) if kernel else "OPERATOR_CALL")
        return [replace(whole, backend=PORTABLE, op=op)] * len(events)
    else:
        return [whole] * len(events)
    places = [
        whole
        if event.name == DELEGATE_CALL
        else replace(whole, op=backend_of(backend).operator_of(event.name))
        for event in events
    ]
    partition = known.instructions.get(instruction)
    if known.method is None or partition is None:
        return places
    identified = [index for index, event in enumerate(events) if event.delegate_id is not None]
    author = backend_of(backend)
    inferred = author.infer_nodes([events[index].name for index in identified], partition.nodes)
    for rank, index in enumerate(identified):
        if nodes := author.nodes_named(events[index].name, partition.identifiers, partition.nodes):
            places[index] = place_of(known.method, nodes, backend, "delegate map")
        elif found := inferred.get(rank):
            pairing = INFERRED + (f", one of {len(found.candidates)}" if len(found.candidates) > 1 else "")
            places[index] = place_of(known.method, found.candidates, backend, pairing, found.fused)
    return places
