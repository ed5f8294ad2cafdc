"""Compresses a large debug buffer. A language model's is mostly the unused, zero part of its cache."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path

from inspector.errors import InspectorError
from inspector.formats.archive import FREE_EXPANSION, MAX_RATIO
from inspector.formats.source import open_source
from inspector.progress import with_progress

# A compressed buffer is unpacked each time that it is opened, so it must save much to be worth that.
LEAST_BYTES, _LEAST_RATIO = 2**28, 3
_FASTEST = 1
_CHUNK, _SAMPLES, _SAMPLE_BYTES = 2**20, 64, 2**16


def packed_if_worthwhile(buffer: Path) -> Path:
    """A gzip file beside the buffer, or else the buffer itself."""
    source = open_source(buffer)
    if len(source) < LEAST_BYTES:
        return buffer
    starts = range(0, len(source), max(len(source) // _SAMPLES, _SAMPLE_BYTES))
    sample = b"".join(source.data[start : start + _SAMPLE_BYTES] for start in starts)
    if len(zlib.compress(sample, _FASTEST)) * _LEAST_RATIO > len(sample):
        return buffer
    packed = buffer.with_name(f"{buffer.name}.gz")
    try:
        with gzip.open(packed, "wb", _FASTEST) as file:
            for start in with_progress(range(0, len(source), _CHUNK), "Compressing the debug buffer (MB)"):
                file.write(source.data[start : start + _CHUNK])
                source.release_pages(start, _CHUNK)
    except OSError as error:
        raise InspectorError(
            f"{packed} cannot be written: {error.strerror}. Make room, or set TMPDIR."
        ) from None
    # Our reader refuses a file that expands by more than this.
    return packed if len(source) <= FREE_EXPANSION + MAX_RATIO * packed.stat().st_size else buffer
