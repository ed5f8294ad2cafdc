"""Marked values, paths and lines are planted, and every decoded output of every command is searched."""

import importlib.util
import json
import shutil
import sys

import pytest
import torch

import inspector
from tests.support.report_content import readable_text

MODEL = """
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(8, 8)
        self.act = torch.nn.Tanh()
        self.up.weight.data[2, 3] = 0.457885

    def forward(self, x):
        # SECRET comment
        return self.act(self.up(x))  # SECRET line
"""
# Of the weight, of its wrong element, and of the largest input.
VALUES = ("0.457885", "0.4579", "0.042115", "0.04211", "73.19")
HIDE = ("--no-tensors", "--no-source")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("safe") / "my SECRET folder"
    home.mkdir()
    (home / "SECRET net.py").write_text(MODEL)
    spec = importlib.util.spec_from_file_location("planted_net", home / "SECRET net.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    model, x = module.Net().eval(), torch.randn(4, 8)
    x[0, 0] = 73.1912
    torch.save((x,), home / "SECRET inputs.pt")
    torch.export.save(torch.export.export(model, (x,)), home / "SECRET.pt2")
    inspector.capture(model, (x,), partitioner="xnnpack", quantizer="int8", out=home / "int8", timing_runs=0)
    inspector.capture(model, (x,), out=home / "healthy", timing_runs=0)
    model.up.weight.data[2, 3] = -0.042115
    inspector.capture(model, (x,), out=home / "wrong", timing_runs=3)
    shutil.copy(home / "healthy" / "model.etrecord", home / "wrong")
    yield home
    del sys.modules[spec.name]


def outputs(command, arguments, kinds, folder):
    files = [part for kind in kinds for part in (f"--{kind}", folder / kind)]
    done = command(*arguments, *files)
    texts = {kind: readable_text((folder / kind).read_text("utf-8")) for kind in kinds}
    return texts | {"terminal": done.output}


def keys_of(document):
    if isinstance(document, list):
        return {key for item in document for key in keys_of(item)}
    items = document.items() if isinstance(document, dict) else ()
    return {(key, *inner) for key, item in items for inner in {(), *keys_of(item)}}


@pytest.mark.parametrize(
    ("line", "kinds", "value"),
    [
        ("diff|~/wrong|--inputs|~/SECRET inputs.pt", "json csv markdown html", "0.457885"),
        ("diff|~/int8", "json csv markdown html", None),
        ("diff|~/wrong/model.etrecord", "html", None),
        ("stages|~/wrong|--inputs|~/SECRET inputs.pt", "json html", "0.457885"),
        ("quantization|~/int8|--inputs|~/SECRET inputs.pt", "json csv html", "73.19"),
        ("profile|~/wrong|--errors|--by|source", "json csv html trace", None),
        ("profile|~/wrong|--against|~/healthy|--tensors", "json csv html", None),
        ("compare|~/int8|~/healthy|--seconds|0", "json markdown html", None),
        ("nodes|~/wrong", "json", None),
        (
            "minimize|~/SECRET.pt2|--pass|tests.cli.test_safe_to_send:wrong_tanh|--out|~/out",
            "json html",
            None,
        ),
    ],
)
def test_nothing_that_is_left_out_remains(home, command, tmp_path, line, kinds, value):
    arguments = [part.replace("~", str(home)) for part in line.split("|")]
    whole = outputs(command, arguments, kinds.split(), tmp_path / "whole")
    assert "SECRET" in "".join(whole.values()) and (value or "") in whole.get("json", "")

    sent = outputs(command, [*arguments, *HIDE], kinds.split(), tmp_path / "sent")
    assert [(kind, mark) for kind, text in sent.items() for mark in ("SECRET", *VALUES) if mark in text] == []
    if arguments[0] == "minimize":
        assert "reproduce.py" in whole["html"]
    if "json" in sent:
        assert keys_of(json.loads(sent["json"])) == keys_of(json.loads(whole["json"]))
    if "csv" in sent:
        assert sent["csv"].splitlines()[0] == whole["csv"].splitlines()[0]


@pytest.mark.parametrize(
    "line",
    [
        "diff|~/SECRET absent folder",
        "diff|~/healthy|~/wrong",
        "profile|~/SECRET net.py",
        "nodes|~/healthy/model.pte",
        "verify|~/healthy",
        "stages|~/healthy|--inputs|~/SECRET net.py",
        "minimize|~/SECRET absent.pt2",
    ],
)
def test_an_error_leaves_out_as_much_as_a_result(home, command, line):
    arguments = [part.replace("~", str(home)) for part in line.split("|")]
    whole, sent = command(*arguments), command(*arguments, *HIDE)
    assert (whole.exit_code, sent.exit_code) == (2, 2)
    assert "SECRET" in whole.stderr
    assert "SECRET" not in sent.output and "[hidden]" in sent.stderr


def wrong_tanh(graph_module):
    from executorch.exir.dialects._ops import ops
    from executorch.exir.pass_base import PassResult

    for node in graph_module.graph.nodes:
        if node.target == ops.edge.aten.tanh.default:
            node.target = ops.edge.aten.sigmoid.default
    return PassResult(graph_module, True)


def test_each_flag_leaves_out_only_its_own_kind(home):
    diff = inspector.load(home / "wrong").diff()
    without_values, without_source = (
        json.dumps(diff.to_dict(**{kind: False})) for kind in ("tensors", "source")
    )
    assert ("SECRET" in without_values, "0.457885" in without_values) == (True, False)
    assert ("SECRET" in without_source, "0.457885" in without_source) == (False, True)
