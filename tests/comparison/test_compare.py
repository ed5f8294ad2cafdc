import json
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
from torch import nn

import inspector
from inspector.comparison.outputs import is_within
from inspector.errors import InspectorError
from inspector.testing import assert_no_regression
from tests.support.browser import browser, open_report, settle  # noqa: F401
from tests.support.devices import required

INPUT = torch.linspace(-2, 2, 64).reshape(4, 16)


class Net(nn.Module):
    def __init__(self, edit):
        super().__init__()
        torch.manual_seed(0)
        self.edit = edit
        self.first, self.second = nn.Linear(16, 32), nn.Linear(16, 32)
        self.body = nn.Sequential(nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8))
        if edit == "weight":
            self.body[2].weight.data *= 1.05
        elif edit == "attribute":
            self.body[0].eps = 0.1
        elif edit == "operator":
            self.body[3] = nn.Tanh()
        elif edit == "added":
            self.body.insert(2, nn.Sequential(nn.Linear(32, 512), nn.Linear(512, 32)))
        elif edit == "removed":
            del self.body[1]

    def forward(self, x):
        if self.edit == "reordered":
            b = self.second(x).sigmoid()
            a = self.first(x).sigmoid()
        else:
            a = self.first(x).sigmoid()
            b = self.second(x).sigmoid()
        mixed = b - a if self.edit == "rewired" else a - b
        logits = self.body(mixed * (0.8 if self.edit == "number" else 0.7))
        return torch.cat([logits, torch.full((4, 8), -1e9)], 1)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @cache
    def folder(edit=None, partitioner=None, quantizer=None):
        out = tmp_path_factory.mktemp(edit or "build")
        inspector.capture(Net(edit).eval(), INPUT, out=out, partitioner=partitioner, quantizer=quantizer)
        return out

    return folder


def statuses(change):
    return dict(zip(change.table.aspect, change.table.status, strict=True))


@pytest.mark.parametrize(
    ("edit", "layers", "words"),
    [
        ("weight", [("body.2", "weight")], "body.2.weight changed by 5.0e-2"),
        ("attribute", [("body.0", "attribute")], "now 0.1"),
        ("operator", [("body.3", "operator")], "was aten.relu, and is now aten.tanh"),
        ("added", [("body.2.0", "added"), ("body.2.1", "added")], "it was added"),
        ("removed", [("body.1", "removed")], "it was removed"),
        ("number", [("", "attribute")], "0.8"),
        ("rewired", [("", "input")], "other inputs"),
    ],
)
def test_an_edit_fails_and_only_its_layer_is_named(build, edit, layers, words):
    change = inspector.compare(build(edit), build(), seconds=0)
    assert (change.verdict, statuses(change)["outputs"]) == ("fail", "changed")
    assert list(zip(change.layers.module, change.layers.change, strict=True)) == layers
    assert words in change.findings.text[0]
    assert re.search(r"test_compare.py:\d+", change.findings.source[0])


def test_swapped_lines_change_nothing(build):
    change = assert_no_regression(build("reordered"), build(), seconds=0)
    assert change.layers.empty


@pytest.mark.parametrize(("factor", "modules"), [(1.0, []), (1.1, ["0", "1"])])
def test_a_folded_batch_norm_is_no_change(factor, modules):
    model, image = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), torch.ones(1, 3, 4, 4)
    model[1].running_var.uniform_(2, 3)
    folded = nn.Sequential(nn.utils.fuse_conv_bn_eval(*model)).eval()
    folded[0].weight.data *= factor
    change = inspector.compare(
        *(inspector.capture(each, image, run=False) for each in (folded, model)), seconds=0
    )
    assert list(change.layers.module) == modules


def test_identical_programs_are_not_run(build):
    change = inspector.compare(build() / "model.pte", build() / "model.pte")
    assert (change.verdict, set(change.table.status)) == ("pass", {"same"})


def test_another_backend_only_rounds_and_is_reported(build):
    change = inspector.compare(build(), build(None, "xnnpack"), seconds=0, max_memory=1000)
    found = statuses(change)
    assert (change.verdict, found["outputs"], found["delegation"]) == ("pass", "same", "worse")
    assert set(change.layers.change) == {"backend"}
    assert "aten::addmm.out" in change.findings.set_index("code").names["kernels_added"]


def test_quantizing_changes_the_outputs_unless_that_is_allowed(build):
    sides = build(None, "xnnpack", "int8-dynamic"), build(None, "xnnpack")
    change = inspector.compare(*sides, seconds=0, max_size=100)
    assert (change.verdict, change.findings.cause[0]) == ("fail", "quantization")
    assert list(change.layers.module) == ["first", "second", "body.2", "body.4"]
    assert statuses(inspector.compare(*sides, seconds=0, max_error=0.05))["outputs"] == "same"


def test_two_programs_and_inputs_are_enough(build):
    programs = build("attribute") / "model.pte", build() / "model.pte"
    change = inspector.compare(*programs, INPUT, seconds=0)
    assert (change.verdict, list(change.layers.op)) == ("fail", ["aten::native_layer_norm.out"])
    assert inspector.compare(*programs).verdict == "inconclusive"
    with pytest.raises(InspectorError, match=r"float32\[4, 16\]"):
        inspector.compare(*programs, torch.ones(3))


def test_growth_is_placed_in_its_module(build):
    with pytest.raises(AssertionError, match="file size grew"):
        assert_no_regression(build("added"), build(), seconds=0)
    change = inspector.compare(build("added"), build(), max_error=10)
    assert [statuses(change)[each] for each in ("time", "size", "memory")] == ["worse"] * 3
    assert not {"body.3", "body.5"} & set(change.parts[change.parts.aspect == "size"].name)
    for aspect in ("time", "size", "memory"):
        assert change.parts[change.parts.aspect == aspect].name.iloc[0].startswith("body.2")


def test_stored_dumps_serve_where_there_is_no_program(build, tmp_path):
    for name, edit in (("new", "weight"), ("old", None)):
        shutil.copytree(build(edit), tmp_path / name, ignore=shutil.ignore_patterns("*.pte"))
    change = inspector.compare(tmp_path / "new", tmp_path / "old")
    assert (change.verdict, list(change.layers.module)) == ("fail", ["body.2"])


def test_profile_against_fails_on_changed_outputs(command, build):
    result = command("profile", build("weight"), "--against", build(), "--tensors", "--fail-above", 10_000)
    assert (result.exit_code, result.stdout.split()[0]) == (1, "DIVERGED")
    assert "first part at body.2" in result.stdout


@pytest.mark.devices
def test_two_devices_side_by_side(command, build, tmp_path):
    required("qemu-aarch64")
    for name, model in (("same", Net(None)), ("other", Net("attribute"))):
        inspector.capture(
            model.eval(), INPUT, partitioner="xnnpack", out=tmp_path / name, device="qemu:cortex-a76"
        )
    host = build(None, "xnnpack")
    same = command("profile", tmp_path / "same", "--against", host, "--tensors")
    assert "first part at" not in same.stdout
    assert "emulator" in same.stderr
    assert (
        "first part at body.0"
        in command("profile", tmp_path / "other", "--against", host, "--tensors").stdout
    )


def test_huge_elements_hide_nothing_from_an_allowed_error():
    old = torch.cat([torch.linspace(1, 2, 100), torch.tensor([1e9])])
    assert is_within(old * 1.005, old, 0.01)
    assert not is_within(torch.cat([-old[:-1], old[-1:]]), old, 0.01)


def test_the_command_writes_every_file_and_can_leave_the_source_out(command, build, tmp_path, open_report):  # noqa: F811
    files = [part for kind in ("json", "markdown", "html") for part in (f"--{kind}", tmp_path / f"c.{kind}")]
    result = command("compare", build("added"), build(), "--seconds", 0, "--no-source", *files)
    assert (result.exit_code, result.stdout.split()[0]) == (1, "FAIL")
    document = json.loads((tmp_path / "c.json").read_text())
    assert list(document["rows"][0]) == ["aspect", "method", "old", "new", "status"]
    for text in (result.output, *(each.read_text() for each in tmp_path.iterdir())):
        assert "test_compare" not in text
    page = open_report(tmp_path / "c.html")
    settle(page)
    page.get_by_text("Size by module").wait_for()


@pytest.mark.parametrize(("edit", "status"), [(None, 0), ("weight", 1)])
def test_the_workflow_in_the_docs(command, build, tmp_path, monkeypatch, edit, status):
    page = (Path(__file__).parents[2] / "docs" / "comparing.md").read_text(encoding="utf-8")
    lines = re.findall(r"run: etinspect (.*)", page)
    assert len(lines) == 3
    monkeypatch.chdir(tmp_path)
    for checkout, change in (("base", None), ("head", edit)):
        (tmp_path / checkout).mkdir()
        torch.export.save(
            torch.export.export(Net(change).eval(), (INPUT,)), tmp_path / checkout / "model.pt2"
        )
    assert [command(*shlex.split(line)).exit_code for line in lines] == [0, 0, status]
    assert (tmp_path / "summary.md").read_text().startswith("### FAIL" if status else "### PASS")
