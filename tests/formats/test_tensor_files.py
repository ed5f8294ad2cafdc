import io
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

from inspector.errors import InspectorError
from inspector.formats.source import open_source
from inspector.formats.tensors.tensor_files import read_tensor_file
from inspector.formats.tensors.torch_file import Skipped, read_torch_file
from inspector.replay.tensors import as_value

TENSORS = {
    "float": torch.arange(24.0).reshape(2, 3, 4),
    "view with an offset": torch.arange(24.0).reshape(4, 6)[1:, ::2].T,
    "channels last": torch.arange(24.0).reshape(1, 2, 3, 4).to(memory_format=torch.channels_last),
    "0-d": torch.tensor(7),
    "empty": torch.empty(0, 3),
    "bool": torch.tensor([True, False]),
    "bfloat16": torch.tensor([1.5, -2]).bfloat16(),
    "uint16": torch.tensor([1, 65535], dtype=torch.uint16),
    "parameter": torch.nn.Parameter(torch.ones(2)),
}


def saved(save):
    content = io.BytesIO()
    save(content)
    return open_source(content.getvalue())


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files_read_as_torch_loads_them(zipped):
    source = saved(lambda file: torch.save(TENSORS, file, _use_new_zipfile_serialization=zipped))
    for name, stored in read_torch_file(source).items():
        tensor = as_value(stored)
        assert (tensor.dtype, tensor.tolist()) == (TENSORS[name].dtype, TENSORS[name].tolist())


def test_raw_pickles_of_old_records_give_their_tensors():
    (stored,) = read_torch_file(open_source(pickle.dumps({"forward": [TENSORS["float"]]})))["forward"]
    assert torch.equal(as_value(stored), TENSORS["float"])


@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_files(order):
    array = np.asarray(np.arange(6, dtype=np.int32).reshape(2, 3), order=order)
    assert as_value(read_tensor_file(saved(lambda file: np.save(file, array)))).tolist() == array.tolist()
    packed = read_tensor_file(saved(lambda file: np.savez_compressed(file, x=array)))
    assert as_value(packed["x"]).tolist() == array.tolist()


def test_safetensors():
    tensors = {name: TENSORS[name] for name in ("float", "bool", "bfloat16", "0-d")}
    read = read_tensor_file(open_source(safetensors.torch.save(tensors, {"made by": "a test"})))
    assert {name: as_value(each).tolist() for name, each in read.items()} == {
        n: t.tolist() for n, t in tensors.items()
    }


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class LoadsNested:
    """Old records call `_load_from_bytes`, which unpickles its argument without any limit."""

    def __init__(self, inner):
        self.inner = pickle.dumps(inner)

    def __reduce__(self):
        return torch.storage._load_from_bytes, (self.inner,)


@pytest.mark.parametrize("wrap", [lambda each: each, LoadsNested])
@pytest.mark.parametrize("save", [torch.save, pickle.dump])
def test_a_pickle_runs_nothing_and_the_rest_is_read(tmp_path, save, wrap):
    content = {"trap": wrap(MakesFolder(tmp_path / "ran")), "weight": TENSORS["float"]}
    read = read_torch_file(saved(lambda file: save(content, file)))
    assert isinstance(read["trap"], Skipped)
    assert torch.equal(as_value(read["weight"]), TENSORS["float"])
    assert not (tmp_path / "ran").exists()


def test_an_array_of_objects_is_refused():
    with pytest.raises(InspectorError, match="Python objects"):
        read_tensor_file(saved(lambda file: np.save(file, np.array([{}]), allow_pickle=True)))


def test_a_list_that_doubles_at_each_level_is_refused():
    nested = [0]
    for _ in range(50):
        nested = [nested, nested]
    with pytest.raises(InspectorError, match="over 1,000,000 items"):
        read_torch_file(open_source(pickle.dumps(nested)))


def test_a_tensor_of_billions_of_elements_on_four_bytes_is_refused():
    with pytest.raises(InspectorError, match="impossible sizes"):
        read_torch_file(saved(lambda file: torch.save(torch.ones(1).expand(2**31), file)))
