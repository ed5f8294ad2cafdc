"""What the property tests and the fuzz target do with a damaged file."""

import json

import torch

import inspector
from inspector.formats.source import open_source
from inspector.formats.tensors.tensor_files import read_tensor_file
from inspector.inputs.values import flat_leaves
from inspector.replay.tensors import as_value
from tests.support.editing import edited_record

EDGE = "edge_dialect_exported_program/forward"
MEMBERS = [EDGE] * 6 + [
    "exported_program",
    "debug_handle_map",
    "delegate_map",
    "instruction_id_to_num_outs_map",
]
JUNK = [None, -1, 0, 2**62, 1.5, "", "x", "aten.add", [], [[]], [-1, 2**40], {}, {"as_int": -3}, True]
ROLES = {"record": "model.etrecord", "dump": "run.etdp", "debug_buffer": "run.bin", "program": "model.pte"}


def open_everything(files):
    """The verdict, or "refused". Any exception but `InspectorError` is a bug."""
    try:
        run = inspector.load(**files)
        repr(run)
        run._session.instructions  # noqa: B018
        diff = run.diff()
        repr(diff)
        json.dumps(diff.to_dict(), allow_nan=False)
    except inspector.InspectorError:
        return "refused"
    return diff.verdict


def read_inputs(content):
    try:
        values = map(as_value, flat_leaves(read_tensor_file(open_source(content))))
        return [value for value in values if isinstance(value, torch.Tensor)]
    except inspector.InspectorError:
        return []


def _places(document):
    for key, item in document.items() if isinstance(document, dict) else enumerate(document):
        yield document, key
        if isinstance(item, dict | list):
            yield from _places(item)


def with_junk_field(record, member, place, junk):
    """The record with one field of its JSON replaced. The three numbers choose which, and by what."""

    def spoil(document):
        found = list(_places(document))
        container, key = found[place * 2654435761 % len(found)]
        container[key] = JUNK[junk % len(JUNK)]

    return edited_record(record, {MEMBERS[member % len(MEMBERS)]: spoil})
