"""Causes other than a wrong operator: constants, memory, inputs and damaged files."""

import shutil

import pytest
import torch
from torch import nn

import inspector
from tests.support.editing import blamed, load_bare
from tests.support.lowering import BACKENDS, lower_model, subject
from tests.support.quantizing import lower_quantized, quantized
from tests.support.vendor_models import Cnn, example


def faults(diff):
    return [(each.cause, each.names) for each in diff.findings.itertuples() if isinstance(each.cause, str)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("model", "weight"), [("block", "qkv.weight"), ("convnet", "conv2.weight")])
@pytest.mark.parametrize("change", [lambda w: w * 1.02, torch.randn_like], ids=["scaled", "unrelated"])
def test_a_weight_that_differs_in_the_program_is_named(tmp_path, backend, model, weight, change):
    each = subject(model, backend)
    diff = each.run(tmp_path, program=each.with_weight(weight, change)).diff()
    assert (diff.verdict, faults(diff)) == ("diverged", [("constant", [weight])])
    assert diff.findings.rows[0][0] == diff.culprits.index[0]
    assert "stale" in diff.summary


def test_the_same_weights_in_the_program_leave_the_operator_to_blame(tmp_path):
    block = subject("block")
    block.write(tmp_path, program=block.with_weight("qkv.weight", lambda w: w * 1.02))
    assert faults(load_bare(tmp_path, program=block.lowered.program).diff()) == [("operator", [])]


def test_an_int8_weight_that_differs_is_named_with_its_layer(tmp_path):
    model, inputs = example(Cnn)
    program = quantized(model, inputs, "per channel", [inputs])
    each = lower_quantized(program, inputs)
    name, weight = next(
        (name, w)
        for name, w in program.state_dict.items()
        if w.dtype == torch.int8 and w.shape == (8, 8, 3, 3)
    )
    diff = each.run(tmp_path, program=each.with_weight(weight, lambda w: w.flip(1))).diff()
    assert faults(diff) == [("constant", [name])]
    assert f"{name} (in middle)" in diff.summary


def test_a_capture_of_nothing_but_zeros_is_no_damaged_file():
    assert inspector.capture(nn.Tanh(), torch.zeros(4)).diff().verdict == "match"


class SharedTable(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(6, 4))
        self.lookup = nn.Embedding(9, 4)

    def forward(self, ids):
        x = self.lookup(ids)
        return x @ self.table.t(), self.table * x[0], self.table + x[1]


@pytest.fixture(scope="module")
def shared():
    torch.manual_seed(0)
    return lower_model(SharedTable(), (torch.tensor([1, 2]),))


@pytest.mark.parametrize("load", [inspector.load, load_bare])
def test_a_weight_that_several_nodes_read_is_one_finding(shared, tmp_path, load):
    diff = load(shared.write(tmp_path, program=shared.with_weight("table", lambda w: w * 1.02))).diff()
    assert (faults(diff), len(diff.culprits), len(diff.findings.rows[0])) == ([("constant", ["table"])], 3, 3)


def test_rows_of_a_table_that_these_inputs_do_not_read_are_compared_too(shared, tmp_path):
    program = shared.with_weight("lookup.weight", lambda w: torch.cat([w[:8], -w[8:]]))
    diff = shared.run(tmp_path, program=program).diff()
    assert (diff.verdict, faults(diff), blamed(diff)) == ("diverged", [("constant", ["lookup.weight"])], [])


class TwoConditions(nn.Module):
    def forward(self, x):
        first = torch.cond(x.sum() > 0, torch.exp, torch.neg, (x,))
        second = torch.cond(x.sum() > -1, torch.sin, torch.tanh, (x,))
        return (first + second).sigmoid()


@pytest.fixture(scope="module")
def overwritten(tmp_path_factory):
    model, x = TwoConditions(), torch.rand(4)
    folder = lower_model(model, (x,)).write(tmp_path_factory.mktemp("overwritten"))
    if torch.allclose(inspector.load(folder).diff().tensors(-1).device, model(x)):
        pytest.skip("this ExecuTorch plans the two conditions apart")
    return folder


@pytest.mark.parametrize("load", [inspector.load, load_bare])
def test_an_overwritten_result_names_the_writer_and_the_victim_and_never_the_reader(overwritten, load):
    diff = load(overwritten).diff()
    assert (diff.verdict, blamed(diff), faults(diff)) == ("diverged", [], [("memory", [])])
    assert diff.findings.aten_nodes[0] == ["sin", "exp"]


def test_an_unsafe_memory_plan_needs_no_dump(overwritten, command, traced):
    for name in ("info", "profile"):
        output = command(name, overwritten / "model.etrecord", overwritten / "model.pte").output
        assert "aten.sin" in output
        assert "overwrites the result of aten.exp" in output
        assert "overwrites" not in command(name, traced("block")).output


class Positioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("angles", torch.randn(20, 4))

    def forward(self, x, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start < 19)
        return x * self.angles.narrow(0, start, 1), x + position


@pytest.mark.parametrize("backend", BACKENDS)
def test_another_position_is_said_once_and_blames_no_node(tmp_path, backend):
    x = torch.randn(1, 4)
    meant, ran = ([(x, torch.tensor([each])) for each in steps] for steps in ((5, 6, 7), (5, 13, 14)))
    diff = load_bare(lower_model(Positioned(), meant[0], backend).write(tmp_path, ran)).diff(inputs=meant)
    assert (diff.verdict, blamed(diff), faults(diff)) == ("diverged", [], [("input", ["position"])])
    assert "In run 1, the device's input position was 13, expected 6" in diff.summary


def test_a_delegate_that_logged_other_inputs_than_the_given_ones_shows_an_input_fault(traced):
    diff = load_bare(traced("twins", "xnnpack")).diff(inputs=subject("twins").inputs[0] * 255)
    assert (diff.verdict, blamed(diff), faults(diff)) == ("diverged", [], [("input", ["x"])])


def flip_a_bit(content, at):
    return content[:at] + bytes([content[at] ^ 0x40]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "load", "code"),
    [
        (lambda content: content.replace(b"\n", b"\r\n"), inspector.load, "buffer_in_text_mode"),
        (lambda content: content.replace(b"\n", b"\r\n"), load_bare, "buffer_in_text_mode"),
        (lambda content: flip_a_bit(content, len(content) // 8 * 4 + 3), inspector.load, "buffer_changed"),
        (lambda content: flip_a_bit(content, len(content) - 1), load_bare, "output_copies_differ"),
    ],
)
def test_a_damaged_buffer_blames_nothing(traced, tmp_path, command, damage, load, code):
    folder = shutil.copytree(traced("block"), tmp_path / "copy")
    (folder / "run.bin").write_bytes(damage((folder / "run.bin").read_bytes()))
    diff = load(folder).diff()
    assert (diff.verdict, blamed(diff), list(diff.findings.code)) == ("inconclusive", [], [code])
    assert faults(diff) == [("files", [str(folder / "run.bin")])]
    assert command("diff", folder).exit_code == 2


@pytest.mark.parametrize(
    ("sample", "verdict", "cause", "culprits"),
    [
        ("runtime-faults/gelu_tanh", "diverged", "operator", 1),
        ("runtime-faults/flip_channels_last", "diverged", "operator", 1),
        ("runtime-faults/layer_norm_large_mean", "diverged", "operator", 1),
        ("wrong-answers/cond_overwrites_a_live_result.zip", "diverged", "memory", 0),
        ("wrong-answers/to_edge_narrows_a_number.zip", "diverged", "export", 0),
        ("wrong-answers/other_weights_in_the_program.zip", "diverged", "constant", 1),
        ("wrong-answers/int4_scales_times_1.05.zip", "diverged", "operator", 1),
        ("wrong-answers/sum_that_nearly_cancels.zip", "match", None, 0),
    ],
)
def test_samples_get_their_right_answer(samples, command, sample, verdict, cause, culprits):
    diff = inspector.load(samples / sample).diff()
    found = [each["cause"] for each in diff.to_dict()["findings"]]
    assert (diff.verdict, found, len(diff.culprits)) == (verdict, [cause] if cause else [], culprits)
    assert command("diff", samples / sample).exit_code == (verdict == "diverged")
