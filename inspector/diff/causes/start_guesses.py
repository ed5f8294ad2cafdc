"""When all that reads an input or a buffer differs, the device may have started from other values.

These are guesses at those values. One is reported only when a replay confirms it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff.runs import state
from inspector.diff.runs.state import Buffers
from inspector.findings import Cause, Finding, fault, remark
from inspector.mapping.method import Method
from inspector.numerics.metrics import comparable


@dataclass(frozen=True)
class StartGuess:
    values: Mapping[str, Any]
    finding: Finding


def start_guesses(
    method: Method, buffers: Buffers, expected: Mapping[str, Any], holders: Sequence[str]
) -> Iterator[StartGuess]:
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


def other_numbers(expected: Any, first_results: Sequence[tuple[torch.Tensor, Any]]) -> Iterator[Any]:
    """Guesses at a position or a scalar, from what its readers gave on the device and in the replay."""
    if not is_position(expected):
        return
    given = torch.as_tensor(expected)
    shifts: list[float] = [] if given.is_floating_point() else [1, -1, 2, -2]
    for device, own in first_results:
        if comparable(device, own) and own.numel() and not (own.is_complex() or device.equal(own)):
            theirs, ours = (float(each[device != own][0]) for each in (device, own))
            # One reader that scales or shifts a float is no likelier to be right than its input is.
            if ours == float(given.flatten()[0]) or len(first_results) > 1 or not given.is_floating_point():
                shifts += [
                    theirs - ours,
                    *([float(given.flatten()[0]) * (theirs / ours - 1)] if ours else []),
                ]
    for shift in dict.fromkeys(each for each in shifts if abs(each) < 2**31):
        moved = (given.double() + (shift if given.is_floating_point() else round(shift))).to(given.dtype)
        yield moved if isinstance(expected, torch.Tensor) else moved.item()


def _for_layout(holder: str, tensor: torch.Tensor) -> Iterator[StartGuess]:
    last = tensor.movedim(1, -1)
    yield StartGuess(
        {holder: last.reshape(tensor.shape)},
        fault("read_as_contiguous", Cause.INPUT, name=holder).about(names=[holder]),
    )
    yield StartGuess(
        {holder: tensor.reshape(last.shape).movedim(-1, 1)},
        fault("read_as_channels_last", Cause.INPUT, name=holder).about(names=[holder]),
    )


def _for_buffers(method: Method, buffers: Buffers, holders: Sequence[str]) -> Iterator[StartGuess]:
    names, carried = method.program.weight_names, buffers.carried(method)
    initial = {holder: state.initial_value(method, holder) for holder in holders}
    writers = [carried[h].writer for h in holders if h in carried and carried[h].writer is not method]
    if writers:
        apart = {
            h: own.own if (own := buffers.by_method.get((method.name, names[h]))) else initial[h]
            for h in holders
        }
        yield StartGuess(apart, state.unshared(method, writers[0], holders))
    elif any(holder in carried for holder in holders):
        yield StartGuess(initial, state.about_buffers(remark("buffer_reset"), method, holders))
    tensors = {holder: value for holder, value in initial.items() if isinstance(value, torch.Tensor)}
    if any(value.any() for value in tensors.values()):
        yield StartGuess(
            {holder: torch.zeros_like(value) for holder, value in tensors.items()},
            state.about_buffers(fault("started_with_zeros", Cause.STATE), method, holders),
        )
