"""Changes files the way that other devices and releases would have written them."""

import io
import json
import zipfile

from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc, serialize_to_etdump_flatcc

import inspector


def edited_dump(folder, edit):
    """The dump after `edit(run_block)`, through ExecuTorch's own serializer."""
    dump = deserialize_from_etdump_flatcc((folder / "run.etdp").read_bytes())
    for block in dump.run_data:
        if block.name == "Execute":
            edit(block)
    return serialize_to_etdump_flatcc(dump)


def is_output(event):
    flag = event.debug_event.debug_entry.output
    return bool(flag and flag.bool_val)


def inner_tensor(instruction, identifier, sizes, offset):
    """What a backend logs from inside a partition: a float32 tensor under its own identifier."""
    strides = [1] * len(sizes)
    for dim in reversed(range(len(sizes) - 1)):
        strides[dim] = strides[dim + 1] * sizes[dim + 1]
    tensor = schema.Tensor(schema.ScalarType.FLOAT, list(sizes), strides, offset)
    value = schema.Value(schema.ValueType.TENSOR.value, tensor, None, None, None, None, None, None)
    event = schema.DebugEvent(
        name=None,
        chain_index=0,
        instruction_id=instruction,
        delegate_debug_id_int=identifier if isinstance(identifier, int) else -1,
        delegate_debug_id_str=identifier if isinstance(identifier, str) else None,
        debug_entry=value,
    )
    return schema.Event(None, None, event)


def edited_record(content, edits):
    """`edits` maps a member's name to new bytes, to `None`, or to a function that changes its JSON."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in dict.fromkeys([*source.namelist(), *edits]):
            data = edits[name] if name in edits else source.read(name)
            if callable(data):
                document = json.loads(source.read(name))
                data(document)
                data = json.dumps(document)
            if data is not None:
                target.writestr(name, data)
    return changed.getvalue()


def load_bare(folder, **instead):
    """Only the three files that a user with a device has."""
    files = {
        "record": folder / "model.etrecord",
        "dump": folder / "run.etdp",
        "debug_buffer": folder / "run.bin",
    }
    return inspector.load(**files | instead)


def blamed(diff):
    return [name for names in diff.culprits.aten_nodes for name in names]
