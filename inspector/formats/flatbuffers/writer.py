"""Writes a flatbuffer from plain containers, which address fields by slot as our readers do."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np

# By slot: a string, bytes, an array, a table, a list of tables, or a typed scalar such as ("Int32", 7).
Fields = dict[int, Any]


def write_flatbuffer(root: Fields, identifier: bytes, *, size_first: bool = False) -> bytes:
    builder = flatbuffers.Builder(1024)
    finish = builder.FinishSizePrefixed if size_first else builder.Finish
    finish(_write(builder, root), identifier)
    return bytes(builder.Output())


def _write(builder: Any, value: Any) -> Any:
    if isinstance(value, str):
        return builder.CreateSharedString(value)
    if isinstance(value, bytes):
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_write(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    fields = {
        slot: item if isinstance(item, tuple) else ("UOffsetTRelative", _write(builder, item))
        for slot, item in value.items()
        if item is not None
    }
    builder.StartObject(max(value) + 1)
    for slot, (kind, item) in fields.items():
        getattr(builder, f"Prepend{kind}Slot")(slot, item, None)
    return builder.EndObject()
