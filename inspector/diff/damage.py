"""Tells a damaged debug buffer from a faulty device, before anything is blamed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PureWindowsPath

import numpy as np

from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.prerequisites import Evidence
from inspector.findings import Cause, FilePath, Finding, doubt
from inspector.formats.captured_runs import digest
from inspector.formats.debug_buffer import needed_length
from inspector.formats.files import Files
from inspector.formats.source import Source

_LOOKED_AT = 2**24
# By chance, one line feed in 256 follows a carriage return.
_ENOUGH_LINE_ENDS = 3


def damage_to_buffer(files: Files, evidence: Evidence) -> Finding | None:
    buffer, captured = evidence.buffer, files.captured
    written = captured.digests.get(PureWindowsPath(buffer.name).name) if captured else None
    length = needed_length(evidence.dump, buffer)
    if written and files.was_captured(evidence.dump) and len(buffer) >= length:
        if digest(buffer.data[:length]) == written:
            return None
        return _about(buffer, "buffer_in_text_mode" if _is_text_mode(buffer) else "buffer_changed")
    return _about(buffer, "buffer_in_text_mode") if _is_text_mode(buffer) else None


def copies_disagree(buffer: Source, tensors: Sequence[CheckedTensor]) -> Finding | None:
    """The runtime logs an output twice. Only a later instruction could have changed it in between."""
    failed = [each for each in tensors if each.failed and not each.judgment.excuse]
    last = next((each.check for each in reversed(tensors) if not each.check.is_program_output), None)
    for copy in (each for each in failed if each.is_second_copy):
        if any(not each.is_second_copy for each in failed) or (last and copy.result.value in last.paired):
            return _about(buffer, "output_copies_differ").saying(output=copy.result.output)
    return None


def _is_text_mode(buffer: Source) -> bool:
    """A copy in text mode puts a carriage return before each line feed."""
    head = np.frombuffer(buffer.data[:_LOOKED_AT], np.uint8)
    before = head[:-1][head[1:] == ord("\n")]
    return len(before) >= _ENOUGH_LINE_ENDS and bool((before == ord("\r")).all())


def _about(buffer: Source, code: str) -> Finding:
    return doubt(code, Cause.FILES, buffer=FilePath(buffer.name)).about(names=[FilePath(buffer.name)])
