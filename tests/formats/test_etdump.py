import struct

import pytest

import inspector
from inspector.errors import InspectorError
from inspector.formats.etdump import is_dump, read_dump
from inspector.formats.source import open_source
from inspector.views.wording import Wording
from tests.support.dump_writer import (
    allocation,
    block,
    event,
    inner,
    kernel_run,
    logged_integer,
    write_dump,
)

DUMP = write_dump(
    [block([event("Method::init", 1, 9)], "Default"), kernel_run([10, 20], names=["add", "sin"])]
)


def read(content):
    return read_dump(open_source(content, "run.etdp"))


def test_a_dump_of_2023_opens(samples):
    dump = read(samples / "public/etdump.etdp")
    assert [len(block.profile_events) for block in dump.blocks] == [2, 29]
    last = dump.runs[0].profile_events[-1]
    assert (dump.events.strings[last["name"]], last["end"] - last["start"]) == ("Method::execute", 1_898_821)


def test_runs_are_the_blocks_that_executed():
    (run,) = read(DUMP).runs
    assert run.completed
    assert run.kernel_names() == {0: "add.out", 1: "sin.out"}
    assert run.bundled_input_index is None


def test_a_failed_run_is_a_run_that_did_not_complete():
    (run,) = read(write_dump([block([event("OPERATOR_CALL", 1, 2, 0)], case=3)])).runs
    assert (run.completed, run.bundled_input_index, run.kernel_names()) == (False, 3, {0: "OPERATOR_CALL"})


def test_a_value_belongs_to_the_execution_that_logged_it():
    events = []
    for step, instruction in enumerate([0, 1, 0, 1]):
        events += [
            logged_integer(10 * step, instruction),
            event("OPERATOR_CALL", step, step + 1, instruction),
        ]
    (run,) = read(write_dump([block([*events, logged_integer(5, 7)])])).runs
    assert run.instruction_trace() == [0, 1, 0, 1]
    assert [(item.step, item.values) for item in run.debug_events] == [
        *((step, (10 * step,)) for step in range(4)),
        (-1, (5,)),
    ]


def test_allocations_and_delegate_identifiers():
    events = [allocation(1, 2**33), inner(0, 1, 2, metadata=b"\x07"), inner("naïve", 2, 3)]
    (run,) = read(write_dump([block(events, allocators=["arena"])])).runs
    assert (run.allocators, run.allocation_events.tolist()) == (("arena",), [(2**33, 0, 1)])
    numbered, named = run.profile_events
    assert (numbered["delegate_number"], numbered["metadata_length"]) == (0, 1)
    assert run.strings[named["delegate_name"]] == "naïve"


def test_many_events_keep_their_blocks_and_order(monkeypatch):
    monkeypatch.setattr("inspector.formats.etdump_events._EVENTS_AT_ONCE", 4)
    dump = read(write_dump([kernel_run([1] * 3), block([]), kernel_run([1] * 5)]))
    assert [run.instruction_trace() for run in dump.runs] == [[0, 1, 2], [], [0, 1, 2, 3, 4]]


def test_zeros_after_the_end_are_fine_and_other_bytes_are_noted():
    assert read(DUMP + bytes(4096)).notes == ()
    assert "4 bytes after the dump's end" in Wording().sentence(read(DUMP + b"more").notes[0])


def test_a_dump_without_its_size_opens():
    assert read(DUMP[4:]).runs[0].instruction_trace() == [0, 1]


def test_every_cut_is_called_a_cut():
    for length in range(12, len(DUMP)):
        with pytest.raises(InspectorError, match=r"run\.etdp is cut off"):
            read(DUMP[:length])


def test_a_newer_version_is_read_with_a_note():
    dump = read(write_dump([kernel_run([10])], version=3))
    assert (dump.version, dump.runs[0].instruction_trace()) == (3, [0])
    assert "schema version 3" in Wording().sentence(dump.notes[0])


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"PK\3\4" + bytes(40), "identifier")])
def test_other_files_are_refused(content, cause):
    assert not is_dump(open_source(content))
    with pytest.raises(InspectorError, match=cause):
        read(content)


def test_the_half_precision_sample_names_its_cause(samples):
    with pytest.raises(InspectorError, match=r"float16 or bfloat16.*inspector\.capture"):
        inspector.load(samples / "half_precision")


def test_blocks_that_share_their_events_cannot_multiply_them():
    content = bytearray(write_dump([*(block([]) for _ in range(300)), kernel_run([1] * 300)]))

    def follow(position):
        return position + struct.unpack_from("<I", content, position)[0]

    first = follow(follow(4) + 4) + 4
    largest = follow(first + 4 * 300)
    assert len(read(bytes(content)).runs) == 301
    for position in range(first, first + 4 * 300, 4):
        struct.pack_into("<I", content, position, largest - position)
    with pytest.raises(InspectorError, match=r"overlap|more than its size"):
        read(bytes(content))
