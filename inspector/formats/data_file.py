"""Reads a data file (.ptd): the weights that a program keeps outside itself, by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from inspector.findings import Finding
from inspector.formats.flatbuffers.tables import Flatbuffer, Table, identifier, schema_notes
from inspector.formats.source import Source
from inspector.formats.tensors.scalar_type import dtype_name
from inspector.formats.tensors.stored import StoredTensor, dense_strides

_SEGMENTS_START_AT = 32


@dataclass(frozen=True, eq=False)
class DataFile:
    """A delegate stores its weights with no dtype or shape. Each of those is a row of uint8."""

    source: Source
    tensors: Mapping[str, StoredTensor] = field(repr=False)
    notes: tuple[Finding, ...]

    @property
    def name(self) -> str:
        return self.source.name


def is_data_file(source: Source) -> bool:
    return identifier(source, b"FT") is not None and identifier(source, b"FH", 8) is not None


def read_data_file(source: Source) -> DataFile:
    buffer = Flatbuffer(source.name, source.data, "Copy or export the file again.")
    root, first = buffer.root(), buffer.read("Q", _SEGMENTS_START_AT)
    segments = [(first + each.scalar(0, "Q"), each.scalar(1, "Q")) for each in root.tables(1)]
    tensors = {}
    for entry in root.tables(2):
        key, index = entry.string(0) or "", entry.scalar(1, "I")
        if index >= len(segments) or sum(segments[index]) > len(source):
            raise buffer.outside()
        tensors[key] = _stored(source.part(source.name, *segments[index]), entry.table(2))
        if flaw := tensors[key].flaw:
            raise buffer.damaged(f"the tensor {key!r} {flaw}")
    notes = schema_notes(source.name, identifier(source, b"FT") or "", "FT01", root.scalar(0, "I"), 0)
    return DataFile(source, tensors, tuple(notes))


def _stored(segment: Source, layout: Table | None) -> StoredTensor:
    if layout is None:
        return StoredTensor("uint8", (len(segment),), (1,), segment)
    sizes = layout.dimensions(1, "i")
    strides = dense_strides(sizes, layout.dimensions(2, "B"))
    return StoredTensor(dtype_name(layout.scalar(0, "b")), sizes, strides, segment)
