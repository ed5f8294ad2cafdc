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
from inspector.formats.etdump import KERNEL_PREFIX, Dump
from inspector.formats.program import Program
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.events import DELEGATE, KERNEL, LOADING, Event
from inspector.profile.memory import MemoryPlan, memory_plan
from inspector.profile.places import MethodMap, Place, place_of
from inspector.profile.selection import Selection
from inspector.profile.timings import Timings

MetadataParser = Callable[[list[Any]], Any]
Row = dict[str, Any]
UNKNOWN_BACKEND = "delegate"
INFERRED = "inferred"
_SLOW_FIRST_RUN = 1.5


@dataclass(frozen=True, eq=False)
class Analysis:
    dumps: Sequence[Dump]
    program: Program | None
    maps: Mapping[str, MethodMap]
    selection: Selection
    timings: Timings
    metadata_parser: MetadataParser | None
    file_notes: Sequence[str]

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
            if self.program and name in self.program.methods:
                delegates = known.method.maps.delegates if known.method else {}
                counts = {index: delegate.output_count for index, delegate in delegates.items()}
                found.append(memory_plan(self.program.methods[name], counts))
        return found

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
    def rows(self) -> list[Row]:
        """`self` is a mean for each run, where the other figures are for each occurrence."""
        timings = self.timings
        self_sums = np.bincount(timings.event, timings.self_time, len(timings.events)).tolist()
        totals = {method: float(timings.run_times(method).sum()) for method in timings.runs}
        rows = []
        for index, figures in enumerate(timings.durations.statistics()):
            event, place = timings.events[index], self.places[index]
            loading = event.kind == LOADING
            total = 0.0 if loading or not event.nested else totals[event.method]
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
                    "share": self_sums[index] / total if total else None,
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
    def notes(self) -> list[str]:
        notes = [*self.file_notes, *self.selection.notes, *self.timings.notes]
        for method in self.timings.runs:
            times = self.timings.run_times(method)
            typical = float(np.median(times[1:])) if len(times) > 2 else 0.0
            if not self.selection.set_aside and 0 < typical * _SLOW_FIRST_RUN < times[0]:
                notes.append(
                    f"The first run{f' of {method!r}' if method else ''} took {times[0] / typical:.1f} times "
                    "as long as the others' median. Set it aside with --warmup 1 (warmup=1)."
                )
        for plan in self.memory:
            if plan.clash:
                instruction, kept, written = plan.clash
                notes.append(
                    f"The memory plan of {plan.method!r} looks unsafe: at instruction {instruction}, value "
                    f"{written.value} overlaps value {kept.value}, which is needed until instruction "
                    f"{kept.last}. Check the results with etinspect diff."
                )
        if any((place.pairing or "").startswith(INFERRED) for place in self.places):
            notes.append(
                "The backend's events name no node. Their nodes are inferred from operator and order."
            )
        return notes


def _place_events(events: list[Event], known: MethodMap | None, instruction: int) -> list[Place]:
    """The places of all the events of one instruction."""
    known = known or MethodMap()
    whole = known.places.get(instruction, Place())
    kernel = next((event.name for event in events if event.name.startswith(KERNEL_PREFIX)), None)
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
        name = events[index].name
        # A backend may add to the name that it was given: "aten_relu_default:OpId_17 (cycles)".
        keys = (name, name.partition(":")[0], name.partition(" (")[0])
        if nodes := next(filter(None, map(partition.identifiers.get, keys)), None):
            places[index] = place_of(known.method, nodes, backend, "delegate map")
        elif found := inferred.get(rank):
            pairing = INFERRED + (f", one of {len(found.candidates)}" if len(found.candidates) > 1 else "")
            places[index] = place_of(known.method, found.candidates, backend, pairing, found.fused)
    return places
