"""Each way in which a model fails gets its cause, its line and its remedy, on the real runtime."""

import json
import sys

import pytest
import torch
from torch import nn
from torch.export import Dim

import inspector
from inspector.lowering.repairs import QUANTIZED_KERNELS
from tests.support import failing_models as models
from tests.support.failing_models import line
from tests.support.releases import IS_1_5, fixed_in_1_6

X, TOKENS = torch.rand(8, 8), torch.tensor([1, 2])
BATCH = {"dynamic_shapes": ({0: Dim("batch", max=16)},)}


def answers(check):
    return [tuple(row) for row in check.findings[["phase", "cause", "source"]].itertuples(index=False)]


def test_a_healthy_model_is_ready():
    check = inspector.check(nn.Sequential(nn.Linear(8, 8), nn.ReLU()), (X,), partitioner="xnnpack")
    assert (check.verdict, len(check.findings)) == ("ready", 0)


@pytest.mark.parametrize(
    ("model", "inputs", "options", "expected", "words"),
    [
        (models.ThroughNumpy, (X,), {}, ["export export numpy"], "torch's operators"),
        (models.Branch, (X,), {}, ["export export branch"], "torch.where"),
        (models.FixedBatch, (X,), BATCH, ["export export reshape"], "x.shape[0]"),
        (models.Recurrent, (X,), BATCH, ["export export lstm"], "lstm"),
        (
            models.NotCore,
            (X,),
            {},
            [f"lower unsupported {op}" for op in ("cummax", "erfinv", "kthvalue")],
            "Core",
        ),
        (models.Normalized, (X,), {}, ["export export norm"], "model.eval()"),
        (models.Remembering, (X,), {}, ["lower export remember"], "requires_grad_(False)"),
        (models.Custom, (X,), {}, ["lower unsupported custom"], "out variant"),
        (
            models.Sorted,
            (X,),
            {},
            ["lower unsupported bucketize", "load unsupported sorted"],
            "run_decompositions" if IS_1_5 else "_core_aten_ops_exception_list",
        ),
        pytest.param(
            models.Volume,
            (X.view(1, 1, 4, 4, 4),),
            {},
            ["run unsupported conv3d"],
            "3-D or 4-D",
            marks=fixed_in_1_6,
        ),
        (models.Positions, [(TOKENS,), (TOKENS * 6,)], {}, ["run input lookup"], "index 13"),
        pytest.param(
            models.SevenDimensions,
            (X.view(1, 2, 2, 2, 2, 2, 2),),
            {"partitioner": "xnnpack"},
            ["load unsupported seven"],
            "keep_off(partitioner, ['sigmoid'])",
            marks=fixed_in_1_6,
        ),
    ],
)
def test_the_phase_the_cause_and_the_line(model, inputs, options, expected, words):
    check = inspector.check(model(), inputs, **options)
    assert check.verdict == "blocked"
    assert answers(check) == [
        (phase, cause, line(mark)) for phase, cause, mark in map(str.split, expected)
    ], check
    assert words in repr(check)


def test_five_blockers_in_one_command(command, tmp_path):
    done = command("check", "tests.support.failing_models:five", "--json", tmp_path / "check.json")
    document = json.loads((tmp_path / "check.json").read_text())
    assert (done.exit_code, document["verdict"], document["lines"]) == (1, "blocked", ["model.eval()"])
    marks = ("dropout", "branch", "cummax", "sort", *(["conv"] if IS_1_5 else []))
    assert sorted(each["source"] for each in document["findings"]) == sorted(
        line(f"five {each}") for each in marks
    ), done.output


def test_a_float_from_a_tensor_runs_and_only_the_record_is_missing():
    check = inspector.check(models.Gain(), (X, torch.tensor(2.0)))
    assert (check.verdict, list(check.findings.code)) == (
        "inconclusive",
        ["record_unwritable", "outputs_agree"],
    )
    assert check.findings.source[0] == line("item")


def test_a_program_exported_in_training_mode_blames_the_mode_and_not_the_operator():
    check = inspector.check(torch.export.export(models.Normalized(), (X,)))
    assert answers(check) == [("export", "export", line("norm"))]


@fixed_in_1_6
def test_the_stock_quantizer_is_tried_without_the_integer_node():
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack

    quantizer = xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config())
    check = inspector.check(models.Positions(), (TOKENS,), quantizer=quantizer, partitioner="xnnpack")
    assert answers(check)[0] == ("quantize", "quantization", line("shift"))
    assert "it worked" in check.findings.remedy[0]


def test_int8_without_a_delegate_needs_the_import(monkeypatch):
    monkeypatch.delitem(sys.modules, QUANTIZED_KERNELS, raising=False)
    check = inspector.check(nn.Linear(8, 8), (X,), quantizer="int8")
    assert (check.verdict, check.to_dict()["lines"]) == ("blocked", [f"import {QUANTIZED_KERNELS}"])


@pytest.mark.parametrize(
    ("second", "options", "words", "is_tried"),
    [
        (torch.rand(4, 8), {}, "float32[4, 8] for 'input', and was exported for float32[8, 8]", True),
        (X.double(), {}, "float64[8, 8] for 'input'", False),
        (torch.rand(32, 8), BATCH, "up to float32[16, 8]", True),
    ],
)
def test_an_input_that_does_not_fit(second, options, words, is_tried):
    check = inspector.check(nn.ReLU(), [(X,), (second,)], **options)
    assert list(check.findings.cause) == ["input"] and words in check.findings.text[0]
    assert check.to_dict()["blockers"][0]["tried"] == is_tried
    if is_tried:
        script = {"torch": torch}
        exec(check.to_dict()["lines"][0], script)
        assert (
            inspector.check(nn.ReLU(), [(X,), (second,)], dynamic_shapes=script["dynamic_shapes"]).verdict
            == "ready"
        )


def test_a_transposed_example():
    transposed = torch.rand(2, 3, 4).transpose(1, 2)
    assert list(inspector.check(nn.ReLU(), (transposed,)).findings.code) == ["needed_contiguous"]
    exported = torch.export.export(nn.ReLU(), (transposed,))
    assert list(inspector.check(exported, (transposed.contiguous(),)).findings.code) == ["strides_baked_in"]


@pytest.mark.parametrize("command_name", ["capture", "bundle"])
def test_other_commands_raise_the_same_findings(command_name, tmp_path):
    with pytest.raises(inspector.InspectorError) as raised:
        getattr(inspector, command_name)(models.NotCore(), (X,), out=tmp_path / "out")
    assert list(raised.value.findings.source) == [line("cummax"), line("erfinv"), line("kthvalue")]
    assert str(raised.value).index("aten.kthvalue") < str(raised.value).index("SpecViolationError")
