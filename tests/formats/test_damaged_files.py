"""Cut and mutated files end in a clear error or a result, never in another exception."""

import io
import json
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.damage import DAMAGE, damaged
from tests.support.editing import edited_record
from tests.support.fuzzing import ROLES, open_everything, read_inputs

EDGE = "edge_dialect_exported_program/forward"
JUNK = st.sampled_from(
    [None, -1, 0, 2**62, 1.5, "", "x", "aten.add", [], [[]], [-1, 2**40], {}, {"as_int": -3}, True]
)


@pytest.fixture(scope="module", params=[("cache", "xnnpack"), ("branches", "portable")], ids=str)
def files(request, traced):
    return {role: (traced(*request.param) / name).read_bytes() for role, name in ROLES.items()}


def test_the_undamaged_files_match(files):
    assert open_everything(files) == "match"


@settings(max_examples=120)
@given(role=st.sampled_from(list(ROLES)), damage=DAMAGE)
def test_mutated_bytes(files, role, damage):
    assert open_everything(files | {role: damaged(files[role], damage)}) in (
        "refused",
        "match",
        "diverged",
        "inconclusive",
    )


@settings(max_examples=40)
@given(role=st.sampled_from(["record", "dump", "debug_buffer"]), share=st.floats(0, 0.95))
def test_a_cut_file_neither_matches_nor_blames(files, role, share):
    cut = files[role][: int(len(files[role]) * share)]
    assert open_everything(files | {role: cut}) in ("refused", "inconclusive")


def places(document):
    for key, item in document.items() if isinstance(document, dict) else enumerate(document):
        yield document, key
        if isinstance(item, dict | list):
            yield from places(item)


@settings(max_examples=250)
@given(
    member=st.sampled_from(
        [EDGE] * 6 + ["debug_handle_map", "delegate_map", "instruction_id_to_num_outs_map"]
    ),
    pick=st.integers(0, 2**32),
    junk=JUNK,
)
def test_any_field_of_a_record_may_hold_anything(files, member, pick, junk):
    def spoil(document):
        found = list(places(document))
        container, key = found[pick * 2654435761 % len(found)]
        container[key] = json.loads(json.dumps(junk))

    outcome = open_everything(files | {"record": edited_record(files["record"], {member: spoil})})
    assert outcome in ("refused", "match", "diverged", "inconclusive")


@settings(max_examples=60)
@given(damage=DAMAGE)
def test_mutated_weights_behind_a_valid_checksum(files, damage):
    weights = zipfile.ZipFile(io.BytesIO(files["record"])).read(EDGE + "_state_dict")
    record = edited_record(
        files["record"], {EDGE + "_state_dict": damaged(weights[:1500], damage) + weights[1500:]}
    )
    assert open_everything(files | {"record": record}) in ("refused", "match", "diverged", "inconclusive")


def input_files():
    tensors = {"x": torch.arange(6.0).reshape(2, 3), "y": torch.tensor([1, 2])}
    savers = (
        lambda file: torch.save(tensors, file),
        lambda file: torch.save(tensors, file, _use_new_zipfile_serialization=False),
        lambda file: np.save(file, tensors["x"].numpy()),
        lambda file: np.savez_compressed(file, **{name: each.numpy() for name, each in tensors.items()}),
        lambda file: file.write(safetensors.torch.save(tensors)),
    )
    for save in savers:
        content = io.BytesIO()
        save(content)
        yield content.getvalue()


@settings(max_examples=400)
@given(content=st.sampled_from(list(input_files())), damage=DAMAGE, keep=st.sampled_from([1, 1, 0.9, 0.5]))
def test_mutated_input_files(content, damage, keep):
    tensors = read_inputs(damaged(content, damage)[: int(len(content) * keep)])
    assert all(tensor.numel() <= 2**26 for tensor in tensors)
