"""Makes a program return its dynamic tensors, so that a run tells their sizes."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence

from inspector.formats.flatbuffers.tables import Flatbuffer, identifier
from inspector.formats.source import Source

_OUTPUTS_SLOT = 4
_FLATBUFFER_SIZE_AT = 16


def with_outputs(program: Source, outputs: Mapping[str, Sequence[int]]) -> bytes:
    """A copy of the program whose methods return the values with these ids, where any are listed.

    Their memory has been reused by then, so only their sizes mean anything.
    """
    content = bytearray(program.data)
    for table in Flatbuffer(program.name, program.data, "").root().tables(1):
        if ids := outputs.get(table.string(0) or ""):
            content += bytes(-len(content) % 4)
            field = table.position + table.layout[_OUTPUTS_SLOT]
            struct.pack_into("<I", content, field, len(content) - field)
            content += struct.pack(f"<I{len(ids)}i", len(ids), *ids)
    if identifier(program, b"eh", 8):
        struct.pack_into("<Q", content, _FLATBUFFER_SIZE_AT, len(content))
    return bytes(content)
