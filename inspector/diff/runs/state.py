"""Mutable buffers: carried from run to run, and the two ways in which a program silently breaks them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import torch

from inspector.findings import Cause, Finding, fault, remark
from inspector.formats.program import PlannedTensor
from inspector.ir.graph import TensorMeta
from inspector.mapping.method import Method
from inspector.replay.evaluate import weight_lookup


@dataclass(frozen=True)
class Carried:
    own: Any
    reference: Any
    writer: Method
    # Whether a fault has reached it.
    tainted: bool


@dataclass
class Buffers:
    """By the buffer's name in the model. As in PyTorch, all methods see one buffer of a name."""

    latest: dict[str, Carried] = field(default_factory=dict)
    by_method: dict[tuple[str, str], Carried] = field(default_factory=dict)

    def carried(self, method: Method) -> dict[str, Carried]:
        """By placeholder."""
        program, found = method.program, {}
        for holder, name in program.weight_names.items():
            state, meta = self.latest.get(name), program.graph.tensors.get(holder)
            if (
                state
                and meta
                and (not isinstance(state.own, torch.Tensor) or meta.admits_sizes(tuple(state.own.shape)))
            ):
                found[holder] = state
        return found

    def store(self, method: Method, holder: str, state: Carried) -> None:
        name = method.program.weight_names[holder]
        self.latest[name] = self.by_method[method.name, name] = state


def mutable_holders(method: Method) -> list[str]:
    return [holder for holder in method.program.mutations if holder in method.program.weight_names]


def initial_value(method: Method, holder: str) -> Any:
    return weight_lookup(method.program)(holder)


def loses_initial_value(method: Method, holder: str) -> bool:
    """Whether the program leaves uninitialized a mutable buffer that starts with other values than zero."""
    initial = initial_value(method, holder)
    if method.plan is None or not isinstance(initial, torch.Tensor) or not initial.any():
        return False
    return not any(tensor.has_data or tensor.external for tensor in _planned(method, holder))


def shares_buffer(first: Method, second: Method, name: str) -> bool:
    """Shared buffers lie in an arena of their own. In the first one, methods overlap only by accident."""
    places = []
    for method in (first, second):
        holder = next(holder for holder, stored in method.program.weight_names.items() if stored == name)
        places.append(
            {(each.arena, each.offset) for each in _planned(method, holder) if (each.arena or 0) > 1}
        )
    return bool(places[0] & places[1])


def is_cut_off_from(writer: Method, reader: Method, holder: str) -> bool:
    """Whether the program shows that the reader does not get what the writer left in a buffer."""
    name = reader.program.weight_names[holder]
    return reader.plan is not None and writer is not reader and not shares_buffer(writer, reader, name)


def unshared(reader: Method, writer: Method, holders: Iterable[str]) -> Finding:
    return about_buffers(
        fault("unshared_buffer", Cause.STATE, reader=reader.name, writer=writer.name), reader, holders
    )


def about_buffers(finding: Finding, method: Method, holders: Iterable[str]) -> Finding:
    return _naming(finding, (method.program.weight_names[holder] for holder in holders))


def _naming(finding: Finding, names: Iterable[str]) -> Finding:
    unique = tuple(dict.fromkeys(names))
    buffers = remark("buffers" if len(unique) > 1 else "buffer", names=unique)
    return finding.saying(buffers=buffers).about(names=unique)


def trap_warnings(methods: Iterable[Method]) -> Iterator[Finding]:
    planned = [method for method in methods if method.plan is not None]
    lost = [
        m.program.weight_names[h] for m in planned for h in mutable_holders(m) if loses_initial_value(m, h)
    ]
    if lost:
        yield _naming(remark("initial_value_at_risk"), lost)
    for first, second in combinations(planned, 2):
        mutated = {m.program.weight_names[holder] for m in (first, second) for holder in mutable_holders(m)}
        apart = [
            name
            for name in sorted(mutated)
            if _uses(first, name) and _uses(second, name) and not shares_buffer(first, second, name)
        ]
        if apart:
            yield _naming(remark("shared_by_accident", first=first.name, second=second.name), apart)


def _uses(method: Method, name: str) -> bool:
    program = method.program
    holders = [holder for holder, stored in program.weight_names.items() if stored == name]
    return any(holder in program.graph.consumers or holder in program.mutations for holder in holders)


def _planned(method: Method, holder: str) -> list[PlannedTensor]:
    """The program's tensors that may be the buffer: by name where it has names, else by shape."""
    meta: TensorMeta | None = method.program.graph.tensors.get(holder)
    values = method.plan.values if method.plan else ()
    mutable = [value for value in values if isinstance(value, PlannedTensor) and value.arena is not None]
    named = [value for value in mutable if value.qualified_name == method.program.weight_names[holder]]
    return named or [
        value
        for value in mutable
        if meta and meta.admits(value.dtype, value.sizes) and not value.qualified_name
    ]
