"""Tells a damaged debug buffer from a faulty device, before anything is blamed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.prerequisites import Evidence, foreign_buffer
from inspector.diff.run_checker import CheckedRun
from inspector.findings import MATCH, Cause, FilePath, Finding, doubt, verdict_of
from inspector.formats.debug_buffer import needed_length, repeats_outputs
from inspector.formats.files import Files
from inspector.formats.source import Source

_LOOKED_AT = 2**24
# By chance, one line feed in 256 follows a carriage return.
_ENOUGH_LINE_ENDS = 3
# An error this large means that two tensors have nothing to do with each other.
_UNRELATED = 0.3


@dataclass
class BufferCheck:
    files: Files
    evidence: Evidence

    @cached_property
    def _damage(self) -> Finding | None:
        return _damage_to_buffer(self.files, self.evidence)

    def withdraw_if_damaged(self, run: CheckedRun) -> None:
        """A damaged buffer can look like any fault, so it voids all that the run's tensors showed."""
        if verdict_of(run.findings) == MATCH and not any(each.failed or each.misread for each in run.tensors):
            return
        if self._damage is None or self._damage.code == "buffer_changed":
            self._refuse_other_buffer(run)
        if damage := self._damage or _copies_disagree(self.evidence.buffer, run.tensors):
            run.findings = [damage]
            for tensor in run.tensors:
                tensor.misread, tensor.stale, tensor.first_nonfinite = None, (), []
                tensor.excuse(damage)

    def _refuse_other_buffer(self, run: CheckedRun) -> None:
        errors = [
            each.own.rel_l2 for each in run.tensors if each.own and each.own.count + each.own.mismatched
        ]
        unrelated = sum(error > _UNRELATED for error in errors)
        if unrelated < max(0.7 * len(errors), 2):
            return
        is_consistent = repeats_outputs(self.evidence.dump, self.evidence.buffer)
        if is_consistent is False or (is_consistent is None and unrelated >= 8):
            raise foreign_buffer(self.evidence)


def _damage_to_buffer(files: Files, evidence: Evidence) -> Finding | None:
    buffer = evidence.buffer
    is_intact = files.is_as_captured(evidence.dump, buffer, needed_length(evidence.dump, buffer))
    if not is_intact and _is_text_mode(buffer):
        return _about(buffer, "buffer_in_text_mode")
    return _about(buffer, "buffer_changed") if is_intact is False else None


def _copies_disagree(buffer: Source, tensors: Sequence[CheckedTensor]) -> Finding | None:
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
