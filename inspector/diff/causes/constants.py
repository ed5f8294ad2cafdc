"""Compares the weights in the record with those in the program that ran."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from inspector.backends import backend_of
from inspector.backends.record import AS_IT_IS, Form
from inspector.diff.causes.confirm import Effect, Hypothesis
from inspector.diff.walk import Replayed, Walk
from inspector.formats.program_data import ProgramData
from inspector.formats.tensors.stored import StoredTensor
from inspector.ir.graph import Node
from inspector.mapping.method import Method
from inspector.mapping.pairing.checks import TensorGroup
from inspector.numerics.families import Family, family_of
from inspector.numerics.metrics import comparable, compare
from inspector.replay.tensors import load_tensor

_SAMPLE, _MAX_GUESSES = 4096, 5
# A stored constant this near to a weight is a changed copy of it. Otherwise their order decides.
_RELATED = 0.7


@dataclass(frozen=True)
class Compared:
    """For one instruction. A replay must confirm `differing`, since a pass may have rearranged a weight."""

    # By placeholder, what the program seems to hold instead.
    differing: Mapping[str, torch.Tensor] = field(default_factory=dict)
    equal: Sequence[str] = ()
    unknown: Sequence[str] = ()


class Constants:
    def __init__(self, data: ProgramData | None) -> None:
        self._data = data
        self._known: dict[tuple[Method, int, tuple[str, ...]], Compared] = {}

    def of(self, walk: Walk, check: TensorGroup) -> Compared:
        method, instruction, weights = (
            walk.paired.method,
            check.results[0].instruction,
            weights_of(walk, check),
        )
        if self._data is None or method.plan is None or instruction is None or not weights:
            return Compared()
        key = method, instruction, weights
        if key not in self._known:
            call, blobs = (
                method.plan.instructions[instruction],
                self._data.constants(method.plan, instruction),
            )
            forms: dict[str, Sequence[Form]] = dict.fromkeys(weights, (AS_IT_IS,))
            if call.kind == "delegate":
                backend, data = backend_of(call.name), self._data.delegate_data(method.plan, instruction)
                blobs += backend.stored_constants(data, self._data.named) if data else []
                forms = {name: backend.forms_of(walk.graph, name) for name in weights}
            self._known[key] = _compared(walk, forms, blobs)
        return self._known[key]


def other_constants(compared: Compared, nodes: Sequence[Node]) -> Iterator[Hypothesis]:
    """All that these nodes read of the differing weights. One wrong guess would spoil that, so then each."""
    read = {name: each for name, each in compared.differing.items() if any(name in n.inputs for n in nodes)}
    singles = [{name: each} for name, each in read.items()] if len(read) > 1 else []
    for values in [read, *singles][:_MAX_GUESSES] if read else ():
        yield Hypothesis(None, values, effect=Effect.CULPRIT)


def weights_of(walk: Walk, check: TensorGroup) -> tuple[str, ...]:
    program = walk.paired.program
    return tuple(name for name in check.leaves if name in program.weight_names and not walk.is_start(name))


def _compared(walk: Walk, forms: Mapping[str, Sequence[Form]], blobs: Sequence[StoredTensor]) -> Compared:
    by_length: dict[int, list[StoredTensor]] = {}
    for blob in blobs:
        by_length.setdefault(blob.byte_length, []).append(blob)
    equal, used, differing = [], set(), {}
    for name in forms:
        for _, stored in _encodings(walk, name, forms[name]):
            if twins := [blob for blob in by_length.get(stored.nbytes, ()) if _holds(blob, stored)]:
                equal.append(name)
                used.update(twins)
                break
    for name in (name for name in forms if name not in equal):
        rivals = [
            (_distance(_like(blob, stored), stored), form, blob, stored)
            for form, stored in _encodings(walk, name, forms[name])
            for blob in by_length.get(stored.nbytes, ())
            if blob not in used
        ]
        if rivals:
            _, form, blob, stored = min(rivals, key=lambda each: min(each[0], _RELATED))
            weight, other = walk.leaf(name), form.restore(_like(blob, stored))
            if comparable(weight, other):
                differing[name] = other.to(weight.dtype)
                used.add(blob)
    unknown = [name for name in forms if name not in equal and name not in differing]
    return Compared(differing, equal, unknown)


def _encodings(walk: Walk, name: str, forms: Iterable[Form]) -> Iterator[tuple[Form, torch.Tensor]]:
    weight = walk.leaf(name) if forms else None
    if isinstance(weight, torch.Tensor) and weight.numel():
        yield from ((form, form.store(weight).contiguous()) for form in forms)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().reshape(-1).view(torch.uint8)


def _like(blob: StoredTensor, stored: torch.Tensor) -> torch.Tensor:
    return _bytes(load_tensor(blob)).view(stored.dtype).reshape(stored.shape)


def _holds(blob: StoredTensor, stored: torch.Tensor) -> bool:
    wanted = _bytes(stored)
    # The first element rules most blobs out, whatever their dim order.
    if bytes(blob.data[: stored.element_size()]) != wanted[: stored.element_size()].numpy().tobytes():
        return False
    return np.array_equal(_bytes(load_tensor(blob)).numpy(), wanted.numpy())


def _distance(first: torch.Tensor, second: torch.Tensor) -> float:
    stride = max(first.numel() // _SAMPLE, 1) | 1
    return compare(first.reshape(-1)[::stride], second.reshape(-1)[::stride]).rel_l2


def moved_weight(walk: Walk, replayed: Replayed, device: torch.Tensor, own: torch.Tensor) -> str | None:
    """The weight that a failed check only copies from, where the device has values that are not in it."""
    check = replayed.check
    weights = [
        name for name in weights_of(walk, check) if getattr(walk.leaf(name), "dtype", None) == own.dtype
    ]
    if (
        len(weights) != 1
        or not own.is_floating_point()
        or any(family_of(n) is not Family.MOVES for n in check.cone)
    ):
        return None
    weight, differs = walk.leaf(weights[0]).float(), device != own
    theirs, ours = (each[differs][:_SAMPLE].float() for each in (device, own))
    # Zeros, or one value throughout, are what a kernel leaves that did not write its result.
    is_foreign = torch.isin(theirs, weight).float().mean() < 0.5 and (
        len(theirs) == 1 or len(theirs.unique()) > 1
    )
    return weights[0] if is_foreign and torch.isin(ours, weight).all() else None
