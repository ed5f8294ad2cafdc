"""When all that reads an input or a buffer differs, the device may have started from other values.

These are guesses at those values. One is reported only when a replay confirms it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from inspector.diff.causes.confirm import Hypothesis, Observation
from inspector.diff.runs import state
from inspector.diff.runs.state import Buffers
from inspector.findings import Cause, fault, remark
from inspector.mapping.method import Method
from inspector.numerics.families import Family, family_of
from inspector.numerics.replay import Replay

MISREAD_LAYOUTS = ("read_as_contiguous", "read_as_channels_last")


def start_guesses(
    method: Method, buffers: Buffers, expected: Mapping[str, Any], holders: Sequence[str]
) -> Iterator[Hypothesis]:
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


def is_position(value: Any) -> bool:
    """Whether an input is one number, or a row of integers such as positions."""
    if isinstance(value, torch.Tensor):
        return value.numel() == 1 or (value.dtype in (torch.int32, torch.int64) and value.numel() > 0)
    return isinstance(value, int | float)


def other_numbers(expected: Any, readers: Sequence[Observation]) -> Iterator[tuple[Any, list[Replay]]]:
    """Guesses at a position or a scalar, each with the readers that cannot vouch for it.

    A reader that adds a constant to its input looks the same whether the input or the constant is wrong.
    So the first reader that differs only suggests the guess, unless it merely copies the input.
    """
    differing = [
        each for each in readers if each.error and not each.error.is_exact and not each.device.is_complex()
    ]
    if not is_position(expected) or not differing:
        return
    given, first = torch.as_tensor(expected), differing[0].replay
    is_copy = all(family_of(node) is Family.MOVES and len(node.inputs) == 1 for node in first.nodes)
    shifts: list[float] = [] if given.is_floating_point() else [1, -1, 2, -2]
    for each in differing:
        own, number = each.replay.values[each.value], float(given.flatten()[0])
        theirs, ours = (float(side[each.device != own][0]) for side in (each.device, own))
        # Any fault of a float's only reader could be fitted, so that reader gets no such excuse.
        if ours == number or len(readers) > 1 or not given.is_floating_point():
            shifts += [theirs - ours, *([number * (theirs / ours - 1)] if ours else [])]
    for shift in dict.fromkeys(each for each in shifts if abs(each) < 2**31):
        moved = (
            (given.double() + shift).to(given.dtype) if given.is_floating_point() else given + round(shift)
        )
        yield moved if isinstance(expected, torch.Tensor) else moved.item(), [] if is_copy else [first]


def _for_layout(holder: str, tensor: torch.Tensor) -> Iterator[Hypothesis]:
    last = tensor.movedim(1, -1)
    contiguous, channels_last = (fault(code, Cause.INPUT, name=holder) for code in MISREAD_LAYOUTS)
    yield Hypothesis(contiguous.about(names=[holder]), {holder: last.reshape(tensor.shape)})
    yield Hypothesis(channels_last.about(names=[holder]), {holder: tensor.reshape(last.shape).movedim(-1, 1)})


def _for_buffers(method: Method, buffers: Buffers, holders: Sequence[str]) -> Iterator[Hypothesis]:
    names, carried = method.program.weight_names, buffers.carried(method)
    initial = {holder: state.initial_value(method, holder) for holder in holders}
    writers = [carried[h].writer for h in holders if h in carried and carried[h].writer is not method]
    if writers:
        apart = {
            h: own.own if (own := buffers.by_method.get((method.name, names[h]))) else initial[h]
            for h in holders
        }
        yield Hypothesis(state.unshared(method, writers[0], holders), apart)
    elif any(holder in carried for holder in holders):
        yield Hypothesis(state.about_buffers(remark("buffer_reset"), method, holders), initial)
    tensors = {holder: value for holder, value in initial.items() if isinstance(value, torch.Tensor)}
    if any(value.any() for value in tensors.values()):
        found = state.about_buffers(fault("started_with_zeros", Cause.STATE), method, holders)
        yield Hypothesis(found, {holder: torch.zeros_like(value) for holder, value in tensors.items()})
