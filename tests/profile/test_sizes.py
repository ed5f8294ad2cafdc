import pytest
import torch
from executorch.exir import ExecutorchBackendConfig
from torch import nn

import inspector


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.head = nn.Embedding(500, 64), nn.Linear(64, 500, bias=False)
        self.query, self.key = nn.Linear(64, 64), nn.Linear(64, 64)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        x = self.embed(ids)
        return self.head(self.key(x) * self.query(x))


def captured(folder, model, inputs, **options):
    run = inspector.capture(model.eval(), inputs, out=folder, run=False, **options)
    assert run.sizes.bytes.sum() == sum(each.stat().st_size for each in folder.glob("*.pt[ed]"))
    assert "unattributed" not in set(run.sizes.kind)
    return run


def test_a_tied_embedding_beside_its_int8_copy(tmp_path):
    run = captured(tmp_path, Tied(), torch.tensor([[1, 2]]), partitioner="xnnpack", quantizer="int8-dynamic")
    sizes = run.sizes.groupby(["module", "dtype"]).bytes.sum()
    assert (sizes["embed", "float32"], sizes["head", "int8"]) == (500 * 64 * 4, 500 * 64)
    assert (sizes["query", "int8"], sizes["key", "float32"]) == (64 * 64, 2 * 64 * 4)
    for text in (repr(run), repr(run.profile()), repr(inspector.load(tmp_path / "model.pte"))):
        assert "stored twice" in text
        assert "stayed in float" in text


@pytest.mark.parametrize("partitioner", [None, "xnnpack"])
@pytest.mark.parametrize("external", [False, True])
def test_weights_are_named_though_a_batch_norm_is_folded_in(tmp_path, partitioner, external):
    model = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 6, 3))
    model[1].running_var.uniform_(2, 3)
    config = ExecutorchBackendConfig(external_constants=external)
    run = captured(tmp_path, model, torch.ones(1, 3, 8, 8), partitioner=partitioner, backend_config=config)
    sizes = run.sizes.set_index("name").bytes
    assert (sizes["0.weight"], sizes["3.weight"], sizes["3.bias"]) == (8 * 27 * 4, 6 * 72 * 4, 6 * 4)
    assert "stored twice" not in repr(run)


def test_a_loose_dynamic_bound_is_named(tmp_path):
    bounds = ({2: torch.export.Dim("h", max=2048), 3: torch.export.Dim("w", max=2048)},)
    run = captured(tmp_path, nn.Sequential(nn.ReLU()), torch.ones(1, 3, 32, 40), dynamic_shapes=bounds)
    for text in (repr(run), repr(run.profile())):
        assert "1×3×2048×2048" in text
        assert "3,277 times the largest input that ran, 1×3×32×40" in text


def test_bytes_after_the_program_are_counted(traced):
    content = (traced("block") / "model.pte").read_bytes() + b"signature"
    assert inspector.load(content).sizes.bytes.sum() == len(content)
