"""Finds the timing events in a corrupt dump. Each is whole, but the lists that led to them are not."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from inspector.formats.etdump import EXECUTE, INSTRUCTION_EVENTS, is_kernel_event
from inspector.formats.flatbuffers.tables import Flatbuffer, Table
from inspector.formats.source import Source

# A flatbuffer string: its length, its text and a zero.
_STRING = re.compile(rb"([\x01-\xff])\0\0\0(?=([ -~]+)\0)")
_BLOCK_NAME = "Execute"
_WORDS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Timing:
    name: str
    chain: int
    instruction: int
    start: int
    end: int


@dataclass
class SalvagedRun:
    """Events are in the order in which they ended."""

    events: list[Timing] = field(default_factory=list)

    @property
    def completed(self) -> bool:
        return any(event.name == EXECUTE for event in self.events)


def salvage_runs(source: Source) -> list[SalvagedRun]:
    names = {
        found.start(): found[2].decode()
        for found in _STRING.finditer(source.data)
        if found.start() % 4 == 0 and len(found[2]) == found[1][0]
    }
    wanted = [
        at for at, name in names.items() if name in (EXECUTE, *INSTRUCTION_EVENTS) or is_kernel_event(name)
    ]
    block_starts = {at for at, name in names.items() if name == _BLOCK_NAME}
    buffer, runs = Flatbuffer(source.name, source.data, "Copy the file again."), list[SalvagedRun]()
    # The runtime builds the file from its end to its start.
    for position in sorted([*block_starts, *_tables_named(source.data, wanted)], reverse=True):
        if position in block_starts:
            runs.append(SalvagedRun())
        elif runs:
            table = Table(buffer, position)
            numbers = (
                table.scalar(1, "i"),
                table.scalar(2, "i", -1),
                table.scalar(6, "Q"),
                table.scalar(7, "Q"),
            )
            runs[-1].events.append(Timing(table.string(0) or "", *numbers))
    return runs


def _tables_named(data: memoryview, strings: list[int]) -> list[int]:
    """Tries each word as the start of a table, and keeps those whose first field leads to such a string."""
    words, halves = np.frombuffer(data, "<i4", len(data) // 4), np.frombuffer(data, "<u2", len(data) // 2)
    found: list[int] = []
    for first in range(0, len(words), _WORDS_AT_ONCE):
        tables = 4 * np.arange(first, min(first + _WORDS_AT_ONCE, len(words)))
        layouts = tables - words[tables // 4]
        inside = (layouts != tables) & (layouts % 2 == 0) & (layouts >= 0) & (layouts + 6 <= 2 * len(halves))
        tables, layouts = tables[inside], layouts[inside] // 2
        layout_size, table_size, offset = (halves[layouts + index] for index in range(3))
        # An event has at most eight fields, of at most eight bytes.
        fits = (layout_size >= 6) & (layout_size <= 20) & (table_size <= 72) & (offset < table_size)
        fits &= (offset >= 4) & (offset % 4 == 0) & (tables + offset < 4 * len(words))
        tables, fields = tables[fits], (tables + offset)[fits]
        found += tables[np.isin(fields + words[fields // 4], strings)].tolist()
    return found
