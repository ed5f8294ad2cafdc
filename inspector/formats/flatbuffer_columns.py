"""Bounds-checked access to many flatbuffer tables of one type at once, a numpy column for each field."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from inspector.formats.flatbuffer import Flatbuffer

Integers = NDArray[np.int64]


def gather(buffer: Flatbuffer, dtype: str, positions: Integers) -> NDArray[Any]:
    if not len(positions):
        return np.empty(0, dtype)
    last = len(buffer.data) - np.dtype(dtype).itemsize
    if positions.min() < 0 or positions.max() > last:
        raise buffer.outside()
    at_every_byte: NDArray[Any] = np.ndarray((last + 1,), dtype, buffer.data, strides=(1,))
    return at_every_byte[positions]


def follow(buffer: Flatbuffer, positions: Integers) -> Integers:
    offsets = gather(buffer, "<u4", positions)
    if not offsets.all():
        raise buffer.damaged(f"the offset at byte {positions[offsets.argmin()]:,} is zero")
    targets: Integers = positions + offsets
    return targets


def _distinct(values: Integers) -> tuple[Integers, Integers]:
    """`np.unique` with its inverse, which is several times slower where the values are few or in order."""
    steps = np.diff(values)
    if (steps < 0).all() or (steps > 0).all():
        return values, np.arange(len(values))
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return distinct, np.searchsorted(distinct, values)


class Tables:
    def __init__(self, buffer: Flatbuffer, positions: Integers) -> None:
        self.buffer = buffer
        self.positions = positions
        vtables, self._vtable_of = _distinct(positions - gather(buffer, "<i4", positions))
        self._layouts = [buffer.layout(vtable) for vtable in vtables.tolist()]

    def __len__(self) -> int:
        return len(self.positions)

    def _fields(self, slot: int) -> tuple[Integers, Integers]:
        """Which tables have the field, and where it lies."""
        by_layout = np.array(
            [layout[slot] if slot < len(layout) else 0 for layout in self._layouts], np.int64
        )
        offsets = by_layout[self._vtable_of]
        rows = np.flatnonzero(offsets)
        return rows, self.positions[rows] + offsets[rows]

    def scalars(self, slot: int, dtype: str, default: int = 0) -> NDArray[Any]:
        rows, fields = self._fields(slot)
        column = np.full(len(self), default, dtype)
        column[rows] = gather(self.buffer, dtype, fields)
        return column

    def targets(self, slot: int) -> tuple[Integers, Integers]:
        """Which tables have the table, string or vector, and where it lies."""
        rows, fields = self._fields(slot)
        return rows, follow(self.buffer, fields)

    def blobs(self, slot: int) -> tuple[Integers, Integers, Integers]:
        """Which tables have the byte vector, where its bytes start, and how many they are."""
        rows, vectors = self.targets(slot)
        lengths = gather(self.buffer, "<u4", vectors).astype(np.int64)
        if len(rows) and (vectors + 4 + lengths).max() > len(self.buffer.data):
            raise self.buffer.outside()
        return rows, vectors + 4, lengths

    def strings(self, slot: int, codes: dict[bytes, int]) -> NDArray[np.int32]:
        """Each string's number in `codes`, which grows as needed; -1 where there is none."""
        rows, all_starts, all_lengths = self.blobs(slot)
        starts, start_of = _distinct(all_starts)
        lengths = np.empty_like(starts)
        lengths[start_of] = all_lengths
        self.buffer.spend(int(lengths.sum()))
        if gather(self.buffer, "u1", starts + lengths).any():
            raise self.buffer.damaged("a name has no end")
        found = np.empty(len(starts), np.int32)
        data = np.frombuffer(self.buffer.data, np.uint8)
        for length in _distinct(lengths)[0].tolist():
            group = np.flatnonzero(lengths == length)
            texts = (
                sliding_window_view(data, length + 1)[starts[group]].view(f"S{length + 1}").ravel().tolist()
            )
            for text in dict.fromkeys(texts):
                codes.setdefault(text, len(codes))
            found[group] = list(map(codes.__getitem__, texts))
        column = np.full(len(self), -1, np.int32)
        column[rows] = found[start_of]
        return column
