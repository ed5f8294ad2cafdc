"""Cut and mutated files end in a clear error or a result, never in another exception."""

import io
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.damage import DAMAGE, damaged
from tests.support.editing import edited_record
from tests.support.fuzzing import EDGE, ROLES, open_everything, read_inputs, with_junk_field


@pytest.fixture(scope="module", params=[("cache", "xnnpack"), ("branches", "portable")], ids=str)
def files(request, traced):
    return {role: (traced(*request.param) / name).read_bytes() for role, name in ROLES.items()}


def test_the_undamaged_files_match(files):
    assert open_everything(files) == "match"


@settings(max_examples=80)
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


@settings(max_examples=120)
@given(picks=st.tuples(*[st.integers(0, 2**32)] * 3))
def test_any_field_of_a_record_may_hold_anything(files, picks):
    outcome = open_everything(files | {"record": with_junk_field(files["record"], *picks)})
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
