"""Bounds-checked access to a flatbuffer, one table at a time.

A field is addressed by its slot: its position in the schema's table, where a union takes two.
Scalar types are `struct` codes.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.source import Source, file_note

# Offsets may be shared, so a small file can describe an enormous tree. Writers share little.
_MAX_EXPANSION = 4
_SMALLEST_TABLE = 8
MAX_RANK = 64

_SCALARS = {code: struct.Struct("<" + code) for code in "?bBHiIqQfd"}


class DamagedError(InspectorError):
    """The bytes contradict the format."""


def identifier(source: Source, family: bytes, at: int = 4) -> str | None:
    """The file identifier, if it is `family` and two digits."""
    found = bytes(source.data[at : at + 4])
    return found.decode() if len(found) == 4 and found[:2] == family and found[2:].isdigit() else None


def schema_notes(name: str, found: str, known: str, version: int, known_version: int) -> list[Finding]:
    if found != known:
        return [file_note("other_identifier", name, found=found, known=known)]
    if version > known_version:
        return [file_note("newer_schema", name, version=version, known=known_version)]
    return []


class Flatbuffer:
    def __init__(self, name: str, data: memoryview, remedy: str) -> None:
        self.name = name
        self.data = data
        self._remedy = remedy
        self._allowance = _MAX_EXPANSION * len(data) + 65536
        self._strings: dict[int, str] = {}
        self._layouts: dict[int, tuple[int, ...]] = {}

    def damaged(self, cause: str) -> DamagedError:
        return DamagedError(f"{self.name} is damaged or cut off: {cause}. {self._remedy}")

    def outside(self) -> DamagedError:
        return self.damaged(f"it refers to data outside its {len(self.data):,} bytes")

    def spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise self.damaged(f"its parts overlap, and add up to over {_MAX_EXPANSION} times its size")

    def read(self, code: str, position: int) -> Any:
        layout = _SCALARS[code]
        if not 0 <= position <= len(self.data) - layout.size:
            raise self.outside()
        return layout.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        offset: int = self.read("I", position)
        if offset == 0:
            raise self.damaged(f"the offset at byte {position:,} is zero")
        return position + offset

    def root(self, position: int = 0) -> Table:
        return Table(self, self.follow(position))

    def vector(self, position: int, item_size: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        count = self.read("I", position)
        if position + 4 + count * item_size > len(self.data):
            raise self.outside()
        self.spend(count * item_size)
        return position + 4, count

    def string(self, position: int) -> str:
        if position not in self._strings:
            start, length = self.vector(position, 1)
            if self.read("B", start + length):
                raise self.damaged(f"the text at byte {start:,} has no end")
            self._strings[position] = str(self.data[start : start + length], "utf-8", "replace")
        return self._strings[position]

    def layout(self, position: int) -> tuple[int, ...]:
        """A vtable: the offset of each slot in its table, or 0 where the field is absent."""
        if position not in self._layouts:
            size = self.read("H", position)
            if size < 4 or size % 2 or position + size > len(self.data):
                raise self.damaged(f"the table layout at byte {position:,} is impossible")
            self.spend(size)
            self._layouts[position] = struct.unpack_from(f"<{size // 2 - 2}H", self.data, position + 4)
        return self._layouts[position]


class Table:
    __slots__ = ("buffer", "layout", "position")

    def __init__(self, buffer: Flatbuffer, position: int) -> None:
        buffer.spend(_SMALLEST_TABLE)
        self.buffer = buffer
        self.position = position
        self.layout = buffer.layout(position - buffer.read("i", position))

    def has(self, slot: int) -> bool:
        return slot < len(self.layout) and self.layout[slot] != 0

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        return self.buffer.read(code, self.position + self.layout[slot]) if self.has(slot) else default

    def _target(self, slot: int) -> int:
        return self.buffer.follow(self.position + self.layout[slot])

    def table(self, slot: int) -> Table | None:
        return Table(self.buffer, self._target(slot)) if self.has(slot) else None

    def required(self, slot: int, what: str) -> Table:
        table = self.table(slot)
        if table is None:
            raise self.buffer.damaged(f"{what} is missing")
        return table

    def string(self, slot: int) -> str | None:
        return self.buffer.string(self._target(slot)) if self.has(slot) else None

    def vector(self, slot: int, item_size: int) -> tuple[int, int]:
        return self.buffer.vector(self._target(slot), item_size) if self.has(slot) else (0, 0)

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        start, count = self.vector(slot, _SCALARS[code].size)
        return struct.unpack_from(f"<{count}{code}", self.buffer.data, start)

    def dimensions(self, slot: int, code: str) -> tuple[int, ...]:
        """Sizes, strides or a dimension order."""
        found = self.numbers(slot, code)
        if len(found) > MAX_RANK:
            raise self.buffer.damaged(f"a tensor has {len(found):,} dimensions")
        if found and min(found) < 0:
            raise self.buffer.damaged(f"a tensor has the dimensions {list(found)}")
        return found

    def blob(self, slot: int) -> memoryview:
        start, count = self.vector(slot, 1)
        return self.buffer.data[start : start + count]

    def tables(self, slot: int) -> Iterator[Table]:
        start, count = self.vector(slot, 4)
        for position in range(start, start + 4 * count, 4):
            yield Table(self.buffer, self.buffer.follow(position))
