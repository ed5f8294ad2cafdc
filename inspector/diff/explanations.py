"""When all that reads an input or a buffer differs, the device may have started from other values.

Each explanation is a guess at those values, which a replay then confirms or not.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff import state
from inspector.diff.state import Buffers
from inspector.mapping.method import Method


@dataclass(frozen=True)
class Explanation:
    values: Mapping[str, Any]
    text: str
    # False where the device did nothing wrong, so that the reference should follow it.
    is_fault: bool = True


def explanations(
    method: Method, buffers: Buffers, expected: Mapping[str, Any], holders: Sequence[str]
) -> Iterator[Explanation]:
    stored = [holder for holder in holders if holder in method.program.weight_names]
    if stored:
        yield from _for_buffers(method, buffers, stored)
    for holder in holders:
        if (
            holder not in stored
            and isinstance(expected[holder], torch.Tensor)
            and expected[holder].dim() in (4, 5)
        ):
            yield from _for_layout(holder, expected[holder])


def _for_layout(holder: str, tensor: torch.Tensor) -> Iterator[Explanation]:
    last = tensor.movedim(1, -1)
    yield Explanation(
        {holder: last.reshape(tensor.shape)},
        f"The device read the channels-last input {holder} as contiguous. Call .contiguous() on it, or "
        "export with a channels-last input.",
    )
    yield Explanation(
        {holder: tensor.reshape(last.shape).movedim(-1, 1)},
        f"The device read the contiguous input {holder} as channels-last. Pass it in the layout that the "
        "model was exported with.",
    )


def _for_buffers(method: Method, buffers: Buffers, holders: Sequence[str]) -> Iterator[Explanation]:
    names, carried = method.program.weight_names, buffers.carried(method)
    label = state.names_of(method, holders)
    initial = {holder: state.initial_value(method, holder) for holder in holders}
    writers = [carried[h].writer for h in holders if h in carried and carried[h].writer is not method]
    if writers:
        apart = {
            h: own.own if (own := buffers.by_method.get((method.name, names[h]))) else initial[h]
            for h in holders
        }
        yield Explanation(apart, state.unshared_text(method, writers[0], holders))
    elif any(holder in carried for holder in holders):
        yield Explanation(
            initial, f"The device reset {label} between runs, as loading the method again does.", False
        )
    tensors = {holder: value for holder, value in initial.items() if isinstance(value, torch.Tensor)}
    if any(value.any() for value in tensors.values()):
        yield Explanation(
            {holder: torch.zeros_like(value) for holder, value in tensors.items()},
            f"The device started with zeros in {label}, not with the initial value. "
            f"{state.INITIALIZE_REMEDY}",
        )
