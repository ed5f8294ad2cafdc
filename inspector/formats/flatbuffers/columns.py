"""Bounds-checked access to many flatbuffer tables of one type at once, a numpy column for each field."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.formats.flatbuffers.tables import Flatbuffer

Integers = NDArray[np.int64]
Which = Integers | slice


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


def _distinct(values: Integers) -> Integers:
    """`np.unique`, which is several times slower."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


class Tables:
    def __init__(self, buffer: Flatbuffer, positions: Integers) -> None:
        self.buffer = buffer
        self.positions = positions
        each = positions - gather(buffer, "<i4", positions)
        vtables = _distinct(each)
        self._vtable_of = np.searchsorted(vtables, each)
        self._layouts = [buffer.layout(vtable) for vtable in vtables.tolist()]

    def __len__(self) -> int:
        return len(self.positions)

    def _fields(self, slot: int) -> tuple[Which, Integers]:
        """Which tables have the field, and where it lies."""
        by_layout = np.array([each[slot] if slot < len(each) else 0 for each in self._layouts], np.int64)
        if not by_layout.any():
            return slice(0), self.positions[:0]
        offsets = by_layout[self._vtable_of]
        rows = slice(None) if by_layout.all() else np.flatnonzero(offsets)
        return rows, self.positions[rows] + offsets[rows]

    def scalars(self, slot: int, dtype: str, default: int = 0) -> NDArray[Any]:
        rows, fields = self._fields(slot)
        column = np.full(len(self), default, dtype)
        column[rows] = gather(self.buffer, dtype, fields)
        return column

    def targets(self, slot: int) -> tuple[Which, Integers]:
        """Which tables have the table, string or vector, and where it lies."""
        rows, fields = self._fields(slot)
        return rows, follow(self.buffer, fields)

    def blobs(self, slot: int) -> tuple[Which, Integers, Integers]:
        """Which tables have the byte vector, where its bytes start, and how many they are."""
        rows, vectors = self.targets(slot)
        starts, lengths = vectors + 4, gather(self.buffer, "<u4", vectors).astype(np.int64)
        if len(starts) and (starts + lengths).max() > len(self.buffer.data):
            raise self.buffer.outside()
        self.buffer.spend(int(lengths.sum()))
        return rows, starts, lengths

    def strings(self, slot: int, codes: dict[bytes, int]) -> NDArray[np.int32]:
        """Each string's number in `codes`, which grows as needed; -1 where there is none."""
        rows, starts, lengths = self.blobs(slot)
        if gather(self.buffer, "u1", starts + lengths).any():
            raise self.buffer.damaged("a name has no end")
        found = np.empty(len(starts), np.int32)
        for length in _distinct(lengths).tolist():
            group = np.flatnonzero(lengths == length)
            found[group] = _numbered(gather(self.buffer, f"S{length + 1}", starts[group]), codes)
        column = np.full(len(self), -1, np.int32)
        column[rows] = found
        return column


def _numbered(texts: NDArray[np.bytes_], codes: dict[bytes, int]) -> NDArray[np.int32]:
    """Few names have one length. Each that is common is found in one pass, and the rest one by one."""
    numbers = np.empty(len(texts), np.int32)
    left = np.arange(len(texts))
    while len(left):
        same = texts == texts[0]
        numbers[left[same]] = codes.setdefault(bytes(texts[0]), len(codes))
        left, texts = left[~same], texts[~same]
        if len(left) > 0.9 * len(same):
            break
    numbers[left] = [codes.setdefault(text, len(codes)) for text in texts.tolist()]
    return numbers
