import base64

import pytest

from inspector.errors import InspectorError
from inspector.formats.serial_log import is_serial_log, read_serial_log
from inspector.formats.source import open_source
from tests.support.dump_writer import kernel_run, serial_lines, write_dump

DUMP, BUFFER = write_dump([kernel_run([10, 20])]), bytes(range(256))
LINES = serial_lines(DUMP, BUFFER)


def contents(log):
    source = open_source(log if isinstance(log, bytes) else log.encode(), "uart.log")
    assert is_serial_log(source)
    return [(bytes(dump.data), buffer and bytes(buffer.data)) for dump, buffer in read_serial_log(source)]


LOGS = {
    "plain": "\n".join(LINES),
    "crlf": "\r\n".join(LINES) + "\r\n",
    "time stamps": "".join(f"[12:00:{index:02}.120] {line}\r\n" for index, line in enumerate(LINES)),
    "colors": "\n".join(f"\x1b[0;32m{line}\x1b[0m" for line in LINES),
    "noise at reset": b"\0\0\xfe\xff\x80" + "\n".join(LINES).encode(),
    "utf-16": "\r\n".join(LINES).encode("utf-16"),
    "other echo lines": "\n".join(['echo "hello"', *LINES, 'echo "bye"']),
    "markers left out": "\n".join(line for line in LINES if "base64 -d" in line),
    "wrapped": "\n".join(f"[1.5] {line[at : at + 100]}" for line in LINES for at in range(0, len(line), 100)),
}


@pytest.mark.parametrize("form", LOGS)
def test_the_files_are_found_in_a_log(form):
    assert contents(LOGS[form]) == [(DUMP, BUFFER)]


def test_a_debug_buffer_belongs_to_the_dump_after_it_only():
    other = write_dump([kernel_run([7])])
    assert contents("\n".join(LINES + serial_lines(other))) == [(DUMP, BUFFER), (other, None)]


def test_a_log_that_ends_early_is_an_error_or_complete():
    log = "\n".join(LINES)
    whole = log.index(">etdump.bin") + len(">etdump.bin")
    for length in range(log.index("#[RUN THIS]") + 11, whole):
        with pytest.raises(InspectorError, match=r"uart\.log is cut off"):
            contents(log[:length])
    assert contents(log[:whole]) == [(DUMP, BUFFER)]


@pytest.mark.parametrize("damage", ["", "?", " I [main.cpp:12] ok "])
def test_lost_or_foreign_characters_are_named(damage):
    encoded = base64.b64encode(BUFFER).decode()
    with pytest.raises(InspectorError, match=r"debug_buffer\.bin has lost or gained"):
        contents("\n".join(LINES).replace(encoded, encoded[:40] + damage + encoded[41:]))


@pytest.mark.parametrize("content", [b"", b"just a note", DUMP, bytes(100_000)])
def test_other_files_are_not_logs(content):
    assert not is_serial_log(open_source(content))


@pytest.mark.parametrize("stamp", ["", "[ 12.345] ", "12:00:01.123 -> "])
def test_a_line_may_be_wrapped_anywhere(stamp):
    for width in range(20, 130):
        pieces = [line[at : at + width] for line in LINES for at in range(0, len(line), width)]
        assert contents("\r\n".join(stamp + each for each in pieces)) == [(DUMP, BUFFER)], width


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_log_that_is_mostly_chinese(encoding):
    assert contents("\n".join(["正在加载模型，请稍候"] * 2000 + LINES).encode(encoding)) == [(DUMP, BUFFER)]  # noqa: RUF001
