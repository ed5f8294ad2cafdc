"""Finds the known failures in a log of any size, and explains each with the files at hand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from inspector.device.failures.codes import code_finding
from inspector.device.failures.known import KNOWN, Sighting, missing_kernel
from inspector.device.failures.locate import Locator
from inspector.device.failures.needs import missing_weights, unshipped_kernels
from inspector.findings import Finding, merged_by_line
from inspector.formats.files import Files
from inspector.formats.serial_log import log_text
from inspector.formats.source import Source

_ANCHORS = tuple({each.anchor.encode() for each in KNOWN})
_LONG_ANCHOR = 15
# A piece of the log stays in the processor's cache while it is searched.
_PIECE, _AROUND, _ENDS = 2**18, 2**12, 2**17
# An app that fails on every frame logs the same lines without end.
_MAX_PASSAGES_PER_ANCHOR = 100
_COLOR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|\0")
_RUNTIME_LINE = re.compile(r"\w\.(?:cpp|h|mm):\d+|Check failed|Attempted to|Unhandled dtype|indices_ptr")
# Lines that are no reason for what follows them: the end of an earlier failure, and chatter.
_NO_REASON = re.compile(
    r"failed at instruction|with type id|Error resizing|cpuinfo|threadpool|"
    r"InternalConsistency|ETDump|\bI \d\d:"
)
# From 1.6.0, an error of the Python bindings quotes the log, with its lines joined into one.
_QUOTED_LOG = re.compile(r"(error:? 0x[0-9a-fA-F]+): (.*; .*)")
_METHOD = re.compile(r"method '(\w+)'|(?:load|execute|of) method (\w+)")
_MAX_LINES_BEFORE = 12


def findings_in_log(log: str | Source, files: Files) -> tuple[Finding, ...]:
    """Empty for a log with no failure that we know."""
    source = Source("the log", memoryview(log.encode(errors="replace"))) if isinstance(log, str) else log
    locator, found = Locator(files), dict[tuple[str, str, str | None], list[Finding]]()
    for passage in _passages(source):
        methods = {each[1] or each[2] for each in _METHOD.finditer(passage)}
        method = methods.pop() if len(methods) == 1 else None
        matches = [(match, known) for known in KNOWN for match in re.finditer(known.pattern, passage)]
        for match, known in sorted(matches, key=lambda pair: pair[0].start()):
            before = _lines_before(passage, match.start())
            if (key := (match[0], "\n".join(re.findall(r"\] .*", before)), method)) not in found:
                found[key] = list(known.findings(Sighting(match, before, method, locator)))
    if found:
        return merged_by_line(each for findings in found.values() for each in findings)
    text = memoryview(log_text(source) or b"")
    code = code_finding(_cleaned(text[-_ENDS:])) or code_finding(_cleaned(text[:_ENDS]))
    return (code,) if code else ()


def has_failure(log: Source) -> bool:
    return bool(findings_in_log(log, Files()))


def findings_in_program(files: Files) -> tuple[Finding, ...]:
    """What keeps the program from loading on any of ExecuTorch's own builds. No log is needed for that."""
    kernels = unshipped_kernels(files.program) if files.program else []
    locator = Locator(files) if kernels else None
    found = [each for kernel in kernels if locator for each in missing_kernel(kernel, locator)]
    return merged_by_line(filter(None, [missing_weights(files), *found]))


@lru_cache(maxsize=4)
def _passages(log: Source) -> tuple[str, ...]:
    """The text around each anchor. Passages that overlap are one."""
    text = memoryview(log_text(log) or b"")
    spans: list[list[int]] = []
    for position in sorted(_anchor_positions(text)):
        if spans and position - _AROUND <= spans[-1][1]:
            spans[-1][1] = position + _AROUND
        else:
            spans.append([max(position - _AROUND, 0), position + _AROUND])
    return tuple(_cleaned(text[start:end]) for start, end in spans)


def _anchor_positions(text: memoryview) -> Iterator[int]:
    # The same line is taken again only a few times, so that its repeats cannot crowd out another failure.
    lines: dict[bytes, dict[bytes, int]] = {anchor: {} for anchor in _ANCHORS}
    for start in range(0, len(text), _PIECE):
        piece = bytes(text[start : start + _PIECE + 200])
        for anchor in _anchors_possible_in(piece):
            seen, at = lines[anchor], piece.find(anchor)
            while at >= 0 and len(seen) < _MAX_PASSAGES_PER_ANCHOR:
                # Only from the anchor on, since the time stamp before it differs in every repeat.
                line = piece[at : at + 120].partition(b"\n")[0]
                seen[line] = seen.get(line, 0) + 1
                if seen[line] <= 3:
                    yield start + at
                at = piece.find(anchor, at + 1)


def _anchors_possible_in(piece: bytes) -> set[bytes]:
    """Rules out most anchors in one pass. Wherever a long one lies, it covers an aligned word of 8 bytes."""
    anchors_by_word, is_listed = _word_index()
    words = np.frombuffer(piece, "<u8", len(piece) // 8)
    listed = np.unique(words[is_listed[_hashed(words)]]).tolist()
    short = {anchor for anchor in _ANCHORS if len(anchor) < _LONG_ANCHOR}
    return short.union(*(anchors_by_word.get(word, ()) for word in listed))


def _hashed(words: Any) -> Any:
    """Sixteen bits of each word, mixed by the multiplier of Fibonacci hashing."""
    return (words * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(48)).astype(np.intp)


@cache
def _word_index() -> tuple[dict[int, set[bytes]], Any]:
    anchors_by_word: dict[int, set[bytes]] = {}
    for anchor in (each for each in _ANCHORS if len(each) >= _LONG_ANCHOR):
        for offset in range(8):
            word = int.from_bytes(anchor[offset : offset + 8], "little")
            anchors_by_word.setdefault(word, set()).add(anchor)
    is_listed = np.zeros(2**16, bool)
    is_listed[_hashed(np.array(list(anchors_by_word), np.uint64))] = True
    return anchors_by_word, is_listed


def _cleaned(text: memoryview) -> str:
    lines = "\n".join(_COLOR.sub("", str(text, "utf-8", "replace")).replace("\r\r", "\r").splitlines())
    return _QUOTED_LOG.sub(lambda found: "\n".join([found[1], *found[2].split("; ")]), lines)


def _lines_before(passage: str, position: int) -> str:
    """The runtime's own lines that lead up to this one. Other output between them is left out."""
    lines: list[str] = []
    for line in reversed(
        passage[max(position - _AROUND, 0) : position].split("\n")[:-1][-_MAX_LINES_BEFORE:]
    ):
        if any(re.search(each.pattern, line) for each in KNOWN):
            break
        if _RUNTIME_LINE.search(line) and not _NO_REASON.search(line):
            lines.append(line)
    return "\n".join(reversed(lines))
