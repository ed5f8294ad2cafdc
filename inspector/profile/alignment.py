"""Which events of two profiles cover the same part of the model, though their instructions differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from inspector.backends import author_of
from inspector.backends.record import InnerEvent
from inspector.findings import Finding, remark
from inspector.formats.etdump import KERNEL_PREFIX
from inspector.ir.origin import common_module
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.events import DELEGATE, FRAMEWORK, Event
from inspector.profile.places import Place
from inspector.profile.totals import FRAMEWORK_LABEL, MODEL_LABEL, UNKNOWN_LABEL, label_of

Side = Sequence[tuple[Event, Place]]
Aligned = tuple[list[list[str]], dict[str, Place], str]


@dataclass(frozen=True)
class Renames:
    """What the current build calls the baseline's nodes, by method, and its modules."""

    nodes: Mapping[tuple[str | None, str], str] = field(default_factory=dict)
    modules: Mapping[str, str] = field(default_factory=dict)

    def module(self, name: str | None) -> str | None:
        return self.modules.get(name or "", name)

    def applied_to(self, side: Side) -> Side:
        def renamed(method: str | None, place: Place) -> Place:
            nodes = tuple(self.nodes.get((method, each), each) for each in place.aten_nodes)
            return replace(place, aten_nodes=nodes, module=self.module(place.module))

        return [(event, renamed(event.method, place)) for event, place in side]


def align(sides: Sequence[Side], by: str, notes: list[Finding]) -> Aligned:
    """A label for each event of each side, each label's place, and what the labels are."""
    graphs = [any(place.aten_nodes for _, place in side) for side in sides]
    if not all(graphs) and by != "op" and _kernels(sides[0]) == _kernels(sides[1]):
        known = {(event.instruction, event.name): place for event, place in sides[graphs[1]]}
        sides = [
            [(event, known.get((event.instruction, event.name), Place())) for event, _ in side]
            for side in sides
        ]
        if not any(graphs):
            return _by_label([[_instruction_label(*item) for item in side] for side in sides], "instruction")
    elif not all(graphs):
        if by != "op":
            notes.append(remark("aligned_by_operator"))
        return _by_label([[_kernel_label(event) for event, _ in side] for side in sides], "op")
    if by == "op":
        return _by_label([[label_of("op", *item) for item in side] for side in sides], "op")
    nodes = [{node for _, place in side for node in place.aten_nodes} for side in sides]
    if 2 * len(nodes[0] & nodes[1]) < min(map(len, nodes)):
        notes.append(remark("few_shared_nodes"))
    return _by_nodes(sides, by)


def _kernels(side: Side) -> set[tuple[int | None, str]]:
    return {(event.instruction, event.name) for event, _ in side if event.delegate_id is None}


def _instruction_label(event: Event, place: Place) -> str:
    return (
        FRAMEWORK_LABEL
        if event.kind == FRAMEWORK
        else f"{event.instruction} {event.name.removeprefix(KERNEL_PREFIX)}"
    )


def _kernel_label(event: Event) -> str:
    name = author_of(InnerEvent(event.name), None).operator_of(event.name).removeprefix(KERNEL_PREFIX)
    return FRAMEWORK_LABEL if event.kind == FRAMEWORK else name


def _by_label(labels: list[list[str]], by: str) -> Aligned:
    return labels, dict.fromkeys([*labels[0], *labels[1]], Place()), by


def _owned_nodes(side: Side) -> list[tuple[str, ...]]:
    """What no event of a partition was tied to belongs to the rest of its time."""
    tied: dict[int | None, set[str]] = defaultdict(set)
    for event, place in side:
        if place.pairing:
            tied[event.instruction].update(place.aten_nodes)
    rest = {
        event.instruction: tuple(node for node in place.aten_nodes if node not in tied[event.instruction])
        for event, place in side
        if event.name == DELEGATE_CALL
    }
    return [
        ()
        if event.kind == FRAMEWORK
        else rest.get(event.instruction, ())
        if event.kind == DELEGATE and not place.pairing
        else place.aten_nodes
        for event, place in side
    ]


def _by_nodes(sides: Sequence[Side], by: str) -> Aligned:
    """Nodes that either side timed as one are compared as one."""
    owned = [_owned_nodes(side) for side in sides]
    group: dict[str, list[str]] = {}
    for nodes in dict.fromkeys([*owned[0], *owned[1]]):
        merged = list(dict.fromkeys(other for node in nodes for other in group.get(node, [node])))
        group |= dict.fromkeys(merged, merged)
    members: dict[str, list[Place]] = defaultdict(list)
    for side, side_nodes in zip(sides, owned, strict=True):
        for (_, place), nodes in zip(side, side_nodes, strict=True):
            if nodes:
                members[group[nodes[0]][0]].append(place)
    label_by_first = {}
    places: dict[str, Place] = {}
    for first, found in members.items():
        names, modules = group[first], [place.module for place in found if place.module is not None]
        module = common_module(modules) if modules else None
        sources = {place.source for place in found}
        if by == "module":
            label = UNKNOWN_LABEL if module is None else module or MODEL_LABEL
            place = Place(module=module, aten_nodes=(*places.get(label, Place()).aten_nodes, *names))
        else:
            label = " + ".join(names) if len(names) <= 3 else f"{first} and {len(names) - 1} more"
            place = Place(
                module=module, source=sources.pop() if len(sources) == 1 else None, aten_nodes=tuple(names)
            )
        label_by_first[first], places[label] = label, place
    labels = [
        [
            label_by_first[group[nodes[0]][0]] if nodes else _nodeless_label(event)
            for (event, _), nodes in zip(side, side_nodes, strict=True)
        ]
        for side, side_nodes in zip(sides, owned, strict=True)
    ]
    return labels, dict.fromkeys([*labels[0], *labels[1]], Place()) | places, by


def _nodeless_label(event: Event) -> str:
    return {FRAMEWORK: FRAMEWORK_LABEL, DELEGATE: "(delegate overhead)"}.get(event.kind, UNKNOWN_LABEL)
