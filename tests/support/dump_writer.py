"""Writes the ETDumps that this host's runtime cannot: other backends, other clocks, allocators."""

import base64

import numpy

import inspector
from inspector.formats.flatbuffers.writer import write_flatbuffer


def event(name, start, end, instruction=None, *, delegate_id=None, metadata=None):
    """A profile event. Without an instruction it lies outside any chain, as `Method::execute` does."""
    return {
        0: name,
        1: ("Int32", -1 if instruction is None else 0),
        2: ("Int32", instruction or 0),
        3: ("Int32", delegate_id) if isinstance(delegate_id, int) else None,
        4: delegate_id if isinstance(delegate_id, str) else None,
        5: metadata,
        6: ("Uint64", start),
        7: ("Uint64", end),
    }


def inner(delegate_id, start, end, instruction=0, metadata=None):
    return event(None, start, end, instruction, delegate_id=delegate_id, metadata=metadata)


def allocation(allocator, size):
    return 1, {0: ("Int32", allocator), 1: ("Uint64", size)}


def logged_integer(value, instruction):
    return 2, {1: ("Int32", instruction), 2: {0: ("Int8", 1), 3: {0: ("Int64", value)}}}


def block(events, name="Execute", allocators=(), case=None):
    return {
        0: name,
        1: None if case is None else ("Int32", case),
        2: [{0: allocator} for allocator in allocators],
        3: [{item[0]: item[1]} if isinstance(item, tuple) else {0: item} for item in events],
    }


def kernel_run(durations, *, start=1000, names=None, modulus=2**64):
    """A run of portable kernels. Each call costs the framework 2 ticks, and the run 2 more."""
    events, now = [], start + 1
    for instruction, duration in enumerate(durations):
        name = f"native_call_{names[instruction] if names else f'op{instruction}'}.out"
        events.append(event(name, (now + 1) % modulus, (now + 1 + duration) % modulus, instruction))
        events.append(event("OPERATOR_CALL", now % modulus, (now + 2 + duration) % modulus, instruction))
        now += duration + 2
    return block([*events, event("Method::execute", start % modulus, (now + 1) % modulus)])


def delegate_run(events, start=1000, end=2000):
    call = event("DELEGATE_CALL", start, end, 0)
    return block([*events, call, event("Method::execute", start - 5, end + 5)])


def write_dump(blocks, version=None):
    return write_flatbuffer({0: version and ("Uint32", version), 1: list(blocks)}, b"ED00", size_first=True)


def profile_of(blocks, **options):
    return inspector.load(dump=write_dump(blocks)).profile(**options)


def write_bundle(program, data, sizes):
    """A bundled program whose one case has one float32 input."""
    tensor = {0: ("Int8", 6), 1: numpy.array(sizes, "<i4"), 2: data, 3: bytes(range(len(sizes)))}
    suite = {0: "forward", 1: [{0: [{0: ("Uint8", 1), 1: tensor}]}]}
    return write_flatbuffer({0: ("Uint32", 2), 1: [suite], 2: program}, b"BP08")


def serial_lines(dump, debug_buffer=None):
    """What the Arm runner prints."""
    lines = ["I [executorch:arm_executor_runner.cpp:900] Model executed successfully.", "#[RUN THIS]"]
    for name, content in (("debug_buffer.bin", debug_buffer), ("etdump.bin", dump)):
        if content is not None:
            lines.append(f"# Writing {name} [base64]")
            lines.append(f'echo "{base64.b64encode(content).decode()}" | base64 -d >{name}')
    return [*lines, "#[END]", "Program complete, exiting."]
