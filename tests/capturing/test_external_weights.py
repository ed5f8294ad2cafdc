"""Programs that keep their weights in a .ptd."""

import runpy

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig
from torch import nn

import inspector
from inspector.replay.tensors import load_tensor
from tests.support.faulty_passes import WrongFusion, tower

EXTERNAL = {"backend_config": ExecutorchBackendConfig(external_constants=True)}


def test_a_bundle_is_verified_with_its_weights_and_load_reads_them(tmp_path):
    model, folder = nn.Linear(3, 2), tmp_path / "cases"
    path = inspector.bundle(model, torch.ones(3), out=tmp_path / "model.bpte", folder=folder, **EXTERNAL)
    assert list(inspector.verify(path).status) == list(inspector.verify(folder).status) == ["pass"]
    run = inspector.load(folder)
    assert "weights" in run.files.values()
    torch.testing.assert_close(
        {k: load_tensor(v) for k, v in run._session.files.data.items()}, dict(model.state_dict())
    )
    weights = tmp_path / "model.bpte.ptd"
    with pytest.raises(inspector.InspectorError, match="damaged or cut off"):
        inspector.load(path, weights.read_bytes()[:-130])
    weights.unlink()
    with pytest.raises(inspector.InspectorError, match=r"\.ptd, which is missing"):
        inspector.verify(path)


def test_a_fault_is_minimized_and_reproduced(tmp_path):
    result = inspector.minimize(
        *tower(1), transform_passes=[WrongFusion(["0.gate"])], out=tmp_path, **EXTERNAL
    )
    assert result.culprits.aten_nodes.tolist() == [["linear", "sigmoid"]]
    assert list(inspector.verify(tmp_path / "minimal.bpte", tmp_path / "minimal.ptd").max_abs > 0.1) == [True]
    assert runpy.run_path(str(tmp_path / "reproduce.py"))["main"]() == 1
