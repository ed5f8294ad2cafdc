"""Self time added up by operator, module, source line, backend or kind, and by instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

from inspector.errors import InspectorError
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.analysis import Analysis, Row
from inspector.profile.events import DELEGATE, FRAMEWORK, Event
from inspector.profile.intervals import Floats, column_statistics
from inspector.profile.places import Place, enclosing_modules

KEYS = ("op", "module", "source", "backend", "kind")
FRAMEWORK_LABEL, MODEL_LABEL, UNKNOWN_LABEL = "(framework)", "(model)", "(unknown)"

Label = TypeVar("Label", bound=Hashable)
Time = TypeVar("Time", float, Floats)


def sum_by_run(analysis: Analysis, method: str | None, labels: Sequence[Label]) -> dict[Label, Floats]:
    """Each label's time in each run. `labels` has one for each of the method's events."""
    rows: dict[Label, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    table = analysis.timings.self_by_run(method)
    return {label: table[indices].sum(axis=0) for label, indices in rows.items()}


def typical_by(analysis: Analysis, method: str | None, labels: Sequence[Label]) -> dict[Label, float]:
    """The sum of the typical times of each label's events."""
    times: dict[Label, float] = defaultdict(float)
    for index, label in zip(analysis.timings.events_of(method), labels, strict=True):
        times[label] += analysis.typical[index]
    return times


def placed_events(analysis: Analysis, method: str | None) -> list[tuple[Event, Place]]:
    return [(analysis.timings.events[i], analysis.places[i]) for i in analysis.timings.events_of(method)]


def label_of(key: str, event: Event, place: Place) -> str:
    if key == "kind":
        return event.kind
    if event.kind == FRAMEWORK:
        return FRAMEWORK_LABEL
    if key == "op" and event.name == DELEGATE_CALL:
        return f"({place.backend} call)"
    if key == "source" and place.source is None and event.kind == DELEGATE:
        return f"(partition {event.instruction}, several lines)" if place.edge_nodes else UNKNOWN_LABEL
    label: str | None = getattr(place, key)
    return UNKNOWN_LABEL if label is None else label or MODEL_LABEL


def totals(analysis: Analysis, key: str) -> list[Row]:
    """The largest typical time first. A module's figures include its submodules, and its `self` does not."""
    if key not in KEYS:
        raise InspectorError(f"Cannot total by {key!r}. Choose from {', '.join(KEYS)}.")
    if key in ("module", "source") and analysis.timings.runs and not analysis.has_graph:
        raise InspectorError(f"Totals by {key} need the graph. Add the ETRecord of the program that ran.")
    rows = []
    for method in analysis.timings.runs:
        labels = [label_of(key, event, place) for event, place in placed_events(analysis, method)]
        own = sum_by_run(analysis, method, labels)
        times, typical = own, typical_by(analysis, method, labels)
        if key == "module":
            times, typical = _with_submodules(own), _with_submodules(typical)
        found = [
            {
                "method": method,
                key: label,
                **figures,
                "self": float(own[label].mean()) if label in own else 0.0,
                **analysis.typical_figures(method, typical[label]),
            }
            for label, figures in zip(times, column_statistics(list(times.values())), strict=True)
        ]
        rows += sorted(found, key=lambda row: (-row["typical"], -row["mean"]))
    return rows


def _with_submodules(own: dict[str, Time]) -> dict[str, Time]:
    times: dict[str, Time] = {}
    for label, time in own.items():
        for module in [label] if label.startswith("(") else enclosing_modules(label):
            module = module or MODEL_LABEL
            times[module] = times[module] + time if module in times else time
    return times


def instruction_times(analysis: Analysis, method: str | None) -> dict[int, tuple[Place, Floats]]:
    """Each instruction's place and its whole time in each run, with all that is nested in it."""
    events = placed_events(analysis, method)
    times = sum_by_run(analysis, method, [event.instruction for event, _ in events])
    places = {event.instruction: place for event, place in reversed(events)}
    return {key: (places[key], time) for key, time in times.items() if key is not None}
