"""When all that reads an input or a buffer differs, the device may have started from other values.

These are guesses at those values. One is reported only when a replay confirms it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff import state
from inspector.diff.state import Buffers
from inspector.findings import Cause, Finding, fault, remark
from inspector.mapping.method import Method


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
