"""What the property tests and the fuzz target do with a damaged file."""

import json

import torch

import inspector
from inspector.formats.source import open_source
from inspector.formats.tensor_files import read_tensor_file
from inspector.replay.inputs import flat_leaves
from inspector.replay.tensors import as_value

ROLES = {"record": "model.etrecord", "dump": "run.etdp", "debug_buffer": "run.bin", "program": "model.pte"}


def open_everything(files):
    """The verdict, or "refused". Any exception but `InspectorError` is a bug."""
    try:
        run = inspector.load(**files)
        repr(run)
        run._instructions  # noqa: B018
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
