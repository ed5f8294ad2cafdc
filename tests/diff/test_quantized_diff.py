"""Does the device do what the quantized graph says?"""

import copy
import functools

import pytest
import torch
from torch import nn

import inspector
from tests.support import models
from tests.support.editing import blamed
from tests.support.quantizing import PT2E, lower_quantized, quantized, where_weight_only_lowers

WEIGHT_ONLY = ("int8 weights", "int4 weights")


class TwoPartitions(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.Linear(64, 64), nn.Linear(64, 32), nn.Linear(32, 16)

    def forward(self, x):
        return self.third(self.second(self.first(x).relu()).erf())


def draws(like, count):
    generator = torch.Generator().manual_seed(3)
    return [(torch.randn(like.shape, generator=generator),) for _ in range(count)]


@functools.cache
def prepared(kind, scheme, backend="xnnpack"):
    torch.manual_seed(0)
    inputs = (torch.randn(1, 3, 8, 8) if kind is models.ConvNet else torch.randn(8, 64),)
    program = quantized(kind(), inputs, scheme, draws(inputs[0], 4))
    with where_weight_only_lowers():
        return program, lower_quantized(
            copy.deepcopy(program) if scheme in PT2E else program, inputs, backend
        )


@pytest.mark.parametrize(
    "case",
    [
        *((TwoPartitions, scheme) for scheme in (*PT2E, "int4 weights, dynamic")),
        *((TwoPartitions, scheme, "portable") for scheme in WEIGHT_ONLY),
        (models.ConvNet, "per channel"),
        (TwoPartitions, "static", "portable"),
    ],
    ids=str,
)
def test_rounding_ties_are_no_fault(tmp_path, case):
    _, subject = prepared(*case)
    diff = subject.run(tmp_path, draws(subject.inputs[0], 12)).diff()
    assert (diff.verdict, blamed(diff), diff.checked) == ("match", [], diff.total)


def test_weight_only_on_xnnpack_gets_the_verdict_that_eager_pytorch_gives(tmp_path):
    # ExecuTorch 1.5.1 lowers this without complaint, and XNNPACK's results are hundreds of times too large.
    _, subject = prepared(TwoPartitions, "int8 weights")
    diff = subject.run(tmp_path).diff()
    agrees = torch.allclose(diff.tensors(-1).device, subject.model(*subject.inputs), atol=1e-4)
    assert diff.verdict == ("match" if agrees else "diverged")


def test_integers_are_compared_in_real_units_and_in_steps(tmp_path):
    program, subject = prepared(TwoPartitions, "static", "portable")
    scale = next(node.args[1] for node in program.graph.nodes if node.name == "quantize_per_tensor")
    run = subject.run(tmp_path)
    row = run.diff().table.query("dtype == 'int8'").iloc[0]
    buffer = bytearray((tmp_path / "run.bin").read_bytes())
    logged = run.diff().tensors(row).device
    buffer[buffer.index(logged.numpy().tobytes())] = (int(logged[0, 0]) + 3) % 256
    (tmp_path / "other.bin").write_bytes(buffer)
    changed = inspector.load(tmp_path, debug_buffer=tmp_path / "other.bin").diff().table.loc[row.name]
    assert (changed.status, changed.own_max_steps, changed.own_max_abs) == (
        "culprit",
        pytest.approx(3),
        pytest.approx(3 * scale),
    )


def spoiled(program, position, change):
    """The program with another scale or zero point for the last layer's result."""
    program = copy.deepcopy(program)
    nodes = [node for node in program.graph.nodes if "quantize_per_tensor" in str(node.target)]
    for node in nodes[-2:]:
        node.update_arg(position, change(node.args[position]))
    program.graph_module.recompile()
    return program


@pytest.mark.parametrize(
    ("position", "change"),
    [(1, lambda scale: scale * 1.02), (2, lambda zero_point: zero_point + 40)],
    ids=["scale", "zero point"],
)
def test_a_wrong_scale_or_zero_point_is_a_fault(tmp_path, position, change):
    program, subject = prepared(TwoPartitions, "static")
    faulty = lower_quantized(spoiled(program, position, change), subject.inputs)
    diff = subject.run(tmp_path, program=faulty.lowered.program).diff()
    assert list(diff.culprits.module) == ["third"]


@pytest.mark.parametrize("scheme", ["per channel", "dynamic"])
def test_a_wrong_weight_is_a_fault(tmp_path, scheme):
    _, subject = prepared(TwoPartitions, scheme)
    name = next(
        name
        for name, weight in subject.model.state_dict().items()
        if weight.shape == (16, 32) and weight.dtype == torch.int8
    )
    program = subject.with_weight(name, lambda weight: torch.cat([weight[:1].flip(1), weight[1:]]))
    diff = subject.run(tmp_path, program=program).diff()
    assert list(diff.culprits.module) == ["third"]
