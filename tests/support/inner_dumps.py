"""Writes the files of a backend that logs tensors from inside its one partition."""

import io
import json
import zipfile

import numpy

from tests.support.dump_writer import block, event, write_dump

_TENSOR, _FLOAT32 = 5, 6


def write_inner_run(folder, given, inner, result):
    """`inner` has float32 tensors by identifier, in the order of logging. Gives the dump and the buffer."""
    buffer, events = bytearray(), []
    for name, tensor in [*inner.items(), (None, given), (None, result)]:
        dense = tensor.contiguous()
        sizes, strides = numpy.array(dense.shape, "<i8"), numpy.array(dense.stride(), "<i8")
        place = {0: ("Int8", _FLOAT32), 1: sizes, 2: strides, 3: ("Int64", len(buffer))}
        events.append((2, {1: ("Int32", 0), 2: {0: ("Int8", _TENSOR), 1: place}, 4: name}))
        buffer += dense.numpy().tobytes()
    events += [event("DELEGATE_CALL", 10, 20, 0), event("Method::execute", 5, 25)]
    (folder / "run.etdp").write_bytes(write_dump([block(events)]))
    (folder / "run.bin").write_bytes(buffer)
    return folder / "run.etdp", folder / "run.bin"


def with_delegate_map(record, handles):
    """The record, as if an unknown backend had given these identifiers to instruction 0."""
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(record)) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            maps = json.dumps({"forward": {"0": {"name": "OtherBackend", "delegate_map": handles}}})
            new.writestr(name, maps if name == "delegate_map" else old.read(name))
    return content.getvalue()
