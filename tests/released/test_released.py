"""Programs written against the last release keep working, and so do the folders of every release."""

import json
import shutil

import pytest
import torch

import inspector
from tests.released.surface import BUNDLE, CAPTURE, CAPTURE_V2, HERE, surface

# Each folder holds `head(first(x).relu().erf() + total)` on XNNPACK, with two runs on these inputs.
# The captures are quantized to int8.
INPUTS = [torch.linspace(-1, 1, 8).reshape(2, 4), torch.linspace(2, -1, 8).reshape(2, 4)]


# Each has its upgrade step in CHANGELOG.md.
CHANGED = {"python: Run.diff()": ["all_runs=False"]}


def test_nothing_public_is_gone():
    released, today = json.loads((HERE / "surface.json").read_bytes()), surface()
    gone = {name: sorted(set(each) - set(today.get(name, ()))) for name, each in released.items()}
    assert {name: each for name, each in gone.items() if each} == CHANGED


def test_a_released_capture_folder_opens_whole():
    run = inspector.load(CAPTURE)
    assert len(run.files) == len(list(CAPTURE.iterdir())) == 6
    diff = run.diff()
    assert (diff.verdict, diff.checked, list(diff.inputs)) == ("match", diff.total, [0, 1])
    assert all("capture" in origin for origin in diff.inputs.values())
    assert set(run.nodes.source.dropna()) == {"model.py:10", "model.py:20"}
    assert set(run.quantization().table.layer) >= {"first", "head"}
    assert run.stages().verdict == "match"
    assert run.profile().runs > 2


def test_a_capture_folder_of_version_2_opens_whole():
    run = inspector.load(CAPTURE_V2)
    assert len(run.files) == len(list(CAPTURE_V2.iterdir())) == 6
    diff = run.diff()
    assert (diff.verdict, diff.checked, list(diff.inputs)) == ("match", 10, [0, 1])
    # Version 2 added what the module returned in eager PyTorch.
    assert any("module → float" in line for line in diff.to_dict()["overview"])
    assert run.profile().runs > 2


def test_a_released_bundle_folder_opens_whole():
    assert inspector.verify(BUNDLE).status.tolist() == ["pass", "pass"]
    assert inspector.verify(HERE / "bundle.bpte").status.tolist() == ["pass", "pass"]
    assert len(inspector.load(BUNDLE).cases) == 2
    for case, expected in enumerate(INPUTS):
        assert torch.equal(torch.load(BUNDLE / f"input_{case}.pt")[0], expected)


@pytest.mark.parametrize("folder", [CAPTURE, CAPTURE_V2, BUNDLE], ids=lambda folder: folder.name)
def test_a_released_folder_can_be_written_again(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    if folder != BUNDLE:
        inspector.capture(torch.nn.Tanh(), torch.ones(2), out=copy)
    else:
        inspector.bundle(torch.nn.Tanh(), torch.ones(2), out=tmp_path / "model.bpte", folder=copy)
    assert list(inspector.load(copy).nodes.op) == ["aten.tanh"]
