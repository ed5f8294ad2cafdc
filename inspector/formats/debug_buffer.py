"""The debug buffer: the bytes of the logged tensors, with no header that would identify it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np

from inspector.errors import InspectorError
from inspector.formats.etdump import Dump, LoggedTensor
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor

_CHUNK = 2**22


def stored_in(buffer: Source, tensor: LoggedTensor) -> StoredTensor:
    return StoredTensor(tensor.dtype, tensor.sizes, tensor.strides, buffer, max(tensor.offset, 0))


def needed_length(dump: Dump, buffer: Source) -> int:
    ends = (stored.offset + stored.byte_length for stored, _ in _logged(dump, buffer) if stored.byte_length)
    return max(ends, default=0)


def choose_buffer(dump: Dump, named: Sequence[Source], found: Sequence[Source]) -> Source | None:
    """`named` were given as files of their own; `found` lay in a folder, among whatever else."""
    plausible = list(named) or [each for each in found if _could_be(dump, each)]
    if len(plausible) > 1:
        whole = [each for each in plausible if len(each) >= needed_length(dump, each)]
        plausible = [each for each in whole if repeats_outputs(dump, each)] or whole or plausible
    if len(plausible) > 1:
        raise InspectorError(
            f"Both {plausible[0].name} and {plausible[1].name} could be the debug buffer of {dump.name}. "
            "Name one with --debug-buffer, or debug_buffer= in Python."
        )
    return plausible[0] if plausible else None


def _could_be(dump: Dump, source: Source) -> bool:
    stem, dump_stem = (
        PurePosixPath(name.replace("\\", "/").lower()).stem for name in (source.name, dump.name)
    )
    if source.file_name.lower().endswith(".bin") and (
        stem == dump_stem or "debug" in stem or "buffer" in stem
    ):
        return True
    return len(source) >= needed_length(dump, source) > 0 and repeats_outputs(dump, source) is not False


def repeats_outputs(dump: Dump, buffer: Source) -> bool | None:
    """The runtime logs an output twice: as an instruction's result, and as the program's.

    Whether the buffer shows that for any output; `None` where the dump offers nothing to check.
    """
    latest: dict[tuple[str, int], list[StoredTensor]] = {}
    verdict = None
    for stored, is_output in _logged(dump, buffer):
        if not stored.byte_length or stored.flaw:
            continue
        twins = latest.setdefault((stored.dtype, stored.byte_length), [])
        if not is_output:
            twins.append(stored)
        elif twins:
            head = bytes(stored.data[:256])
            if any(head) and any(bytes(twin.data[:256]) == head for twin in reversed(twins)):
                return True
            verdict = False if any(head) else verdict
    return verdict


def is_blank(buffer: Source, length: int) -> bool:
    for start in range(0, length, _CHUNK):
        if np.frombuffer(buffer.data[start : min(start + _CHUNK, length)], np.uint8).any():
            return False
        buffer.release_pages(start, _CHUNK)
    return True


def _logged(dump: Dump, buffer: Source) -> Iterator[tuple[StoredTensor, bool]]:
    for block in dump.runs:
        for event in block.debug_events:
            for value in event.values:
                if isinstance(value, LoggedTensor):
                    yield stored_in(buffer, value), event.is_output
