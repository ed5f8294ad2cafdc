"""Whatever is done to a file, reading it ends in a result or an InspectorError that names it."""

import tracemalloc
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.errors import InspectorError
from inspector.formats.bundle import read_bundle
from inspector.formats.etdump import read_dump
from inspector.formats.program import read_program
from inspector.formats.serial_log import read_serial_log
from inspector.formats.source import open_source
from inspector.profile.memory import memory_plan
from tests.support.damage import DAMAGE, damaged
from tests.support.dump_writer import serial_lines, write_bundle
from tests.support.timed_runs import timed


def whole_dump(source):
    return [
        (block.name, block.profile_events.tolist(), block.kernel_names(), block.debug_events, block.completed)
        for block in read_dump(source).blocks
    ]


def whole_program(source):
    program = read_program(source)
    return program.methods, [memory_plan(plan) for plan in program.methods.values()]


def whole_bundle(source):
    bundle = read_bundle(source)
    tensors = [item for cases in bundle.cases.values() for case in cases for item in case.inputs]
    return bundle.program.methods, [bytes(getattr(tensor, "data", b"")) for tensor in tensors]


def whole_log(source):
    return [(whole_dump(dump), buffer and bytes(buffer.data)) for dump, buffer in read_serial_log(source)]


@pytest.fixture(scope="module", params=["dump", "program", "delegated program", "bundle", "log"])
def reader_and_content(request):
    dump = (timed("convnet", "xnnpack") / "run.etdp").read_bytes()
    program = (timed("branches", "portable") / "model.pte").read_bytes()
    return {
        "dump": (whole_dump, dump),
        "program": (whole_program, program),
        "delegated program": (whole_program, (timed("convnet", "xnnpack") / "model.pte").read_bytes()),
        "bundle": (whole_bundle, write_bundle(program, bytes(range(48)), [3, 4])),
        "log": (whole_log, "\r\n".join(serial_lines(dump, bytes(64))).encode()),
    }[request.param]


@contextmanager
def clear_error_and_little_memory():
    tracemalloc.start()
    try:
        yield
    except InspectorError as error:
        assert "the.file" in str(error)
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 8 << 20


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(damage=DAMAGE)
def test_mutation(reader_and_content, damage):
    read, content = reader_and_content
    with clear_error_and_little_memory():
        read(open_source(damaged(content, damage), "the.file"))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_a_cut_never_gives_a_different_result(reader_and_content, data):
    read, content = reader_and_content
    expected = read(open_source(content))
    length = data.draw(st.integers(0, len(content) - 1))
    with clear_error_and_little_memory():
        assert read(open_source(content[:length], "the.file")) == expected
