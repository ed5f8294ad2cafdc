"""Small changes to an intact dump, made in a copy of its bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from inspector.formats.etdump import Dump, read_dump
from inspector.formats.flatbuffers.tables import Table
from inspector.formats.source import open_source

_SIZE_PREFIX = 4


def with_dtypes(content: bytes, codes: bytes) -> bytes:
    """`codes` has a ScalarType for each logged tensor, in order. They replace those in the dump."""
    dump, edited = read_dump(open_source(content, "The runner's dump")), bytearray(content)
    for tensor, code in zip(_tensor_tables(dump), codes, strict=False):
        if not tensor.has(0):
            raise dump.events.buffer.damaged("a tensor has no dtype")
        edited[tensor.position + tensor.layout[0]] = code
    return bytes(edited)


def _tensor_tables(dump: Dump) -> Iterator[Table]:
    for position in dump.events.debug.rows["table"].tolist():
        value = Table(dump.events.buffer, position).required(2, "a logged value")
        if single := value.table(1):
            yield single
        if several := value.table(2):
            yield from several.tables(0)


def without_first_runs(content: bytes, count: int) -> bytes:
    """Takes the first `count` executions off the dump's list of blocks. Those for loading stay."""
    dump, edited = read_dump(open_source(content)), bytearray(content)
    root, dropped = dump.events.buffer.root(_SIZE_PREFIX), {block.index for block in dump.runs[:count]}
    kept = [table.position for index, table in enumerate(root.tables(1)) if index not in dropped]
    start, _ = root.vector(1, 4)
    # An entry holds the distance from itself to its block.
    distances = (position - start - 4 * index for index, position in enumerate(kept))
    struct.pack_into(f"<I{len(kept)}i", edited, start - 4, len(kept), *distances)
    return bytes(edited)
