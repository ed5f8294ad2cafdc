"""Does the device do what the quantized graph says?"""

import copy
import functools

import pytest
import torch
from torch import nn
from torchao.quantization import quantize_

import inspector
from tests.support import models
from tests.support.editing import blamed, load_bare
from tests.support.quantizing import PT2E, TORCHAO, lower_quantized, quantized, where_weight_only_lowers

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


@pytest.mark.parametrize("terms", [64, 1536])
def test_an_outlier_that_moves_the_zero_point_far_off_is_no_fault(terms):
    torch.manual_seed(0)
    layer = nn.Linear(terms, 64, bias=False).requires_grad_(False)
    # Groups of unequal size, as in trained weights. With equal ones the kernel's sums are exact.
    layer.weight.add_(0.3).mul_(torch.exp(-5 * torch.rand(terms // 32)).repeat_interleave(32))
    runs = [(torch.randn(1, terms) / 10,) for _ in range(4)]
    for (x,) in runs:
        x[0, 7], x[0, 9] = 150, -17
    model = nn.Sequential(layer).eval()
    quantize_(model, TORCHAO["int4 weights, dynamic"]())
    diff = inspector.capture(model, runs, partitioner="xnnpack").diff()
    assert diff.verdict == "match" and diff.sensitivity < 0.02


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


class Deep(nn.Module):
    """Has each operator that XNNPACK computes in integers."""

    def __init__(self):
        super().__init__()
        self.stem, self.up = nn.Conv2d(3, 8, 3, padding=1), nn.ConvTranspose2d(8, 8, 2, 2)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(8, 8, 3, padding=1, groups=groups) for groups in (1, 8, 1)
        )
        self.head = nn.Linear(16, 40)

    def forward(self, x):
        x = self.stem(x).relu()
        for convolution in self.convolutions:
            x = (x + convolution(x)).relu()
        x = self.up(nn.functional.max_pool2d(x * x, 2))
        return self.head(nn.functional.adaptive_avg_pool2d(torch.cat([x, x], 1), 1).flatten(1))


@pytest.mark.parametrize("scheme", ["static", "per channel"])
def test_a_deep_static_partition_is_held_to_zero_steps(tmp_path, scheme):
    torch.manual_seed(0)
    runs = draws(torch.empty(2, 3, 8, 8), 10)
    subject = lower_quantized(quantized(Deep(), runs[0], scheme, runs), runs[0])
    diff = subject.run(tmp_path, runs).diff()
    assert (diff.verdict, diff.table.own_max_steps.max()) == ("match", 0)
    assert diff.sensitivity < 1e-5
    weight = next(w for w in subject.model.state_dict().values() if w.shape == (8, 8, 3, 3))
    subject.write(tmp_path, runs, subject.with_weight(weight, lambda w: torch.cat([w[:1] // 2, w[1:]])))
    assert load_bare(tmp_path).diff(inputs=runs).verdict == "diverged"


def test_a_pointwise_convolution_has_a_range_for_each_pixel(tmp_path):
    runs = draws(torch.empty(1, 8, 5, 5), 2)
    subject = lower_quantized(quantized(nn.Conv2d(8, 8, 1), runs[0], "dynamic"), runs[0])
    assert subject.run(tmp_path, runs).diff().verdict == "match"


def test_a_tiny_fault_is_not_made_the_reason_for_what_quantizing_costs(tmp_path):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64)), torch.randn(8, 64)
    weight = model[1].weight.data.normal_()
    inspector.capture(model, x, partitioner="xnnpack", quantizer="int8", out=tmp_path, run=False)
    program = (
        (tmp_path / "model.pte")
        .read_bytes()
        .replace(weight.numpy().tobytes(), (weight * 1.0001).numpy().tobytes())
    )
    faulty = inspector.load(tmp_path / "model.etrecord", program=program)
    diff = inspector.capture(faulty, x, timing_runs=0).diff()
    assert diff.culprits.impact.tolist() == [pytest.approx(1e-4, rel=0.05)]
    assert "The culprits explain only" in repr(diff)
