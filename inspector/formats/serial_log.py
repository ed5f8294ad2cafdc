"""Finds the dumps that ExecuTorch's Arm runner prints as base64 in a serial log."""

from __future__ import annotations

import base64
import binascii
import codecs
import re

from inspector.errors import InspectorError
from inspector.formats.source import Source

# A terminal may wrap a line anywhere, and put a time stamp before each piece.
_WRAP = rb"(?:\r?\n(?:[^\n]{0,40}?[ \t])??)?"


def _wrappable(text: bytes) -> bytes:
    """A pattern for the text. A space is optional, since a terminal may drop one at the end of a line."""
    return _WRAP.join(b" ?" if each == b" " else re.escape(each) for each in re.findall(b".", text))


_FILE_NAMES = b"(?:(%s)|%s)" % (_wrappable(b"etdump.bin"), _wrappable(b"debug_buffer.bin"))
_DECODE = _wrappable(b"| base64 -d > ") + _WRAP + _FILE_NAMES
# Two patterns, since one that starts with a single literal is searched several times faster.
_MARKERS = (re.compile(rb"#\[RUN THIS\]"), re.compile(_DECODE))
_START = re.compile(_wrappable(b'echo "'))
_FILE = re.compile(_START.pattern + rb'([^"]*)"' + _WRAP + rb"\s*" + _WRAP + _DECODE)
_COLOR = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_ASCII = bytes(range(32, 127)) + b"\t\r\n\x1b"
_LETTERS_OF_OTHER_SCRIPTS = bytes(range(128, 256))
_REMEDY = "Capture the log again, whole, with a terminal that drops no characters."


class _PrintedDump(Source):
    """That a dump was printed says which runner wrote it."""


def log_text(source: Source) -> bytes | memoryview | None:
    """The log, or `None` for a binary file, which may be too large to search."""
    head = bytes(source.data[:16384])
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    head = (str(head, "utf-16", "ignore").encode() if wide else head).replace(b"\0", b"")
    not_ascii = head.translate(None, _ASCII)
    controls = not_ascii.translate(None, _LETTERS_OF_OTHER_SCRIPTS)
    # A board sends some noise while it resets. A tenth of random bytes are control characters.
    if not_ascii == head or (len(not_ascii) > len(head) // 4 and len(controls) > len(head) // 50):
        return None
    return str(source.data, "utf-16", "replace").encode() if wide else source.data


def is_serial_log(source: Source) -> bool:
    text = log_text(source)
    return text is not None and any(each.search(text) for each in _MARKERS)


def is_from_serial_log(dump: Source) -> bool:
    return isinstance(dump, _PrintedDump)


def read_serial_log(source: Source) -> list[tuple[Source, Source | None]]:
    """Each dump in the log, with the debug buffer printed before it."""
    text = _COLOR.sub(b"", log_text(source) or b"").replace(b"\0", b"")
    found: list[tuple[bytes, bytes | None]] = []
    for number, section in enumerate(text.split(b"#[RUN THIS]")):
        before = len(found)
        buffer = None
        files = list(_FILE.finditer(section))
        for file in files:
            name = "etdump.bin" if file[2] else "debug_buffer.bin"
            content = _decode(file[1], f"{source.name}: the base64 of {name}")
            if not file[2]:
                buffer = content
            else:
                found.append((content, buffer))
                buffer = None
        begun = len(_START.findall(section.partition(b"#[END]")[0]))
        if number and (len(found) == before or begun > len(files)):
            raise InspectorError(f"{source.name} is cut off inside dump {before + 1}. {_REMEDY}")
    if not found:
        raise InspectorError(
            f"{source.name} has no line that writes etdump.bin. Build the runner with the event tracer, "
            "and capture its output up to #[END]."
        )
    labels = [f" {number + 1}" if len(found) > 1 else "" for number in range(len(found))]
    return [
        (
            _PrintedDump(f"{source.name} (dump{label})", memoryview(dump)),
            None if data is None else Source(f"{source.name} (debug buffer{label})", memoryview(data)),
        )
        for label, (dump, data) in zip(labels, found, strict=True)
    ]


def _decode(payload: bytes, what: str) -> bytes:
    # Where a terminal wrapped the line, each piece may follow a time stamp.
    lines = payload.splitlines()
    if len(lines) > 1 and payload.endswith((b" ", b"\t")):
        lines.pop()  # Only a time stamp stands before the closing quote.
    pieces = [line.split()[-1] for line in lines if line.strip()]
    if len({len(piece) for piece in pieces[1:-1]}) > 1:
        raise InspectorError(f"{what} has other output mixed into it. {_REMEDY}")
    try:
        if payload and len(lines[0].split()) > 1:
            raise binascii.Error("it has spaces")
        return base64.b64decode(b"".join(pieces), validate=True)
    except binascii.Error:
        raise InspectorError(f"{what} has lost or gained characters. {_REMEDY}") from None
