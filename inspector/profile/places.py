"""Where in the model an event's time is spent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from inspector.backends.portable import PORTABLE
from inspector.formats.program import Plan
from inspector.ir.graph import Node
from inspector.mapping.instructions import InstructionInfo, map_instructions
from inspector.mapping.method import Method, computing_nodes
from inspector.mapping.steps import DELEGATE_CALL


@dataclass(frozen=True)
class Place:
    """`module` holds all of the nodes ("" is the model itself). `source` is set if they share one line.

    `pairing` says how an event inside a delegate was tied to them: "delegate map" or "inferred".
    """

    op: str | None = None
    backend: str | None = None
    debug_handles: tuple[int, ...] = ()
    edge_nodes: tuple[str, ...] = ()
    aten_nodes: tuple[str, ...] = ()
    module: str | None = None
    source: str | None = None
    pairing: str | None = None


@dataclass(frozen=True)
class MethodMap:
    """What a record or a program says about one method's instructions."""

    method: Method | None = None
    places: dict[int, Place] = field(default_factory=dict)
    instructions: dict[int, InstructionInfo] = field(default_factory=dict)


def map_method(method: Method | None, plan: Plan | None, kernel_names: Mapping[int, str]) -> MethodMap:
    places = {}
    for index, call in enumerate(plan.instructions if plan else ()):
        if call.kind == "delegate":
            places[index] = Place(DELEGATE_CALL, call.name)
        elif call.kind == "kernel":
            places[index] = Place(call.name.rpartition("::")[2], PORTABLE)
    if method is None:
        return MethodMap(None, places)
    instructions = {info.instruction: info for info in map_instructions(method, kernel_names)}
    for index, info in instructions.items():
        place = replace(place_of(method, info.nodes, info.backend), debug_handles=info.debug_handles)
        op = info.op if info.is_renamed else place.op or places.get(index, place).op
        places[index] = replace(place, op=op if info.backend == PORTABLE else DELEGATE_CALL)
    return MethodMap(method, places, instructions)


def place_of(
    method: Method,
    nodes: Sequence[Node],
    backend: str,
    pairing: str | None = None,
    fused: Sequence[Node] = (),
) -> Place:
    """Nodes `fused` into the others are listed, and leave the operator, module and line as they are."""
    own = method.describe(nodes)
    every = method.describe([*nodes, *fused]) if fused else own
    lines = {method.origins[node].source for node in computing_nodes(nodes)} - {None}
    source = own.source if len(lines) == 1 else None
    return Place(
        own.op, backend, every.debug_handles, every.edge_nodes, every.aten_nodes, own.module, source, pairing
    )


def enclosing_modules(module: str) -> list[str]:
    """The module and those around it, from the model itself inward."""
    parts = module.split(".") if module else []
    return [".".join(parts[:length]) for length in range(len(parts) + 1)]
