"""Healthy runs match, and a fault is blamed on its node alone."""

import json

import pytest
import torch
from torch import nn

import inspector
from tests.support import models
from tests.support.editing import blamed, load_bare
from tests.support.lowering import BACKENDS, lower_model, subject

# XNNPACK cannot lower a linear layer inside a branch.
HEALTHY = [
    (name, backend)
    for name in models.EXAMPLES
    for backend in BACKENDS
    if (name, backend) != ("branches", "xnnpack")
]


@pytest.mark.parametrize(("name", "backend"), HEALTHY)
def test_a_healthy_run_matches_with_all_files_and_with_three(traced, name, backend):
    for run in (inspector.load(traced(name, backend)), load_bare(traced(name, backend))):
        diff = run.diff()
        assert (diff.verdict, diff.notes, set(diff.table.status)) == ("match", [], {"ok"})
        assert diff.culprits.empty


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("weight", "node"),
    [
        ("norm1.weight", "layer_norm"),
        ("qkv.weight", "linear"),
        ("proj.bias", "linear_1"),
        ("up.weight", "linear_2"),
    ],
)
def test_one_percent_in_one_weight_is_blamed_on_its_node_alone(tmp_path, backend, weight, node):
    block = subject("block", backend)
    diff = block.run(tmp_path, program=block.with_weight(weight, lambda each: each * 1.01)).diff()
    (culprit,) = diff.culprits.itertuples()
    assert diff.verdict == "diverged"
    assert node in culprit.aten_nodes
    assert backend == "xnnpack" or (culprit.aten_nodes, culprit.module) == ([node], weight.partition(".")[0])
    last = diff.table.iloc[-1]
    assert last.rel_l2 > 1e-4
    assert last.name == culprit.Index or (last.status == "inherited" and last.own_rel_l2 < 1e-6)


def test_two_faults_are_both_named_the_worst_first(tmp_path):
    block = subject("block")
    changed = bytearray(block.with_weight("qkv.weight", lambda each: each * 1.001))
    other = block.with_weight("down.weight", lambda each: each * 1.1)
    program = bytes(b if b != a else c for a, b, c in zip(block.lowered.program, other, changed, strict=True))
    assert list(block.run(tmp_path, program=program).diff().culprits.module) == ["down", "qkv"]


def test_the_tensors_of_a_row_are_the_device_s_and_both_references(tmp_path):
    twins = subject("twins")
    diff = twins.run(tmp_path, program=twins.with_weight("first.weight", lambda each: each * 2)).diff()
    shared, first = twins.inputs[0].sigmoid(), twins.model.first
    wrong = nn.functional.linear(shared, first.weight * 2, first.bias).relu().sin()
    tensors = diff.tensors(diff.table.query("op == 'aten.sin'").iloc[0])
    torch.testing.assert_close((tensors.device, tensors.own_reference), (wrong, wrong))
    torch.testing.assert_close(tensors.reference, first(shared).relu().sin())


@pytest.mark.parametrize("name", ["gelu_tanh", "flip_channels_last", "layer_norm_large_mean"])
def test_a_real_fault_of_the_runtime(samples, name):
    folder = samples / "runtime-faults" / name
    truth, diff = json.loads((folder / "truth.json").read_text()), inspector.load(folder).diff()
    (culprit,) = diff.culprits.itertuples()
    assert diff.verdict == "diverged"
    assert truth["backend"] in culprit.backend.lower()
    assert set(truth["culprits"]) <= set(culprit.aten_nodes)
    assert truth["backend"] != "portable" or culprit.aten_nodes == truth["culprits"]


def test_both_runs_of_release_1_6_match_on_the_bundled_inputs(samples):
    diff = inspector.load(samples / "releases" / "1.6.0").diff()
    assert diff.verdict == "match"
    assert [origin.split(" of ")[0] for origin in diff.inputs.values()] == ["test case 0", "test case 1"]


class Delicate(nn.Module):
    """Long sums, and subtractions that cancel."""

    def __init__(self):
        super().__init__()
        self.wide = nn.Linear(4096, 3)
        self.flat = nn.Linear(4096, 3, bias=False)
        nn.init.constant_(self.flat.weight, 0.1)

    def forward(self, x, offset):
        centered = x - x.mean(-1, keepdim=True)
        canceled = (x * 1.1 + offset) - offset
        sums = x.sum(-1), x.sum(), centered.sum(-1), x.cumsum(-1), x.T.sum(0), self.wide(x), self.flat(x)
        return *sums, canceled, x.softmax(-1), x * x - x.square() * 0.9999, x.sigmoid() - 0.5


@pytest.mark.parametrize("backend", BACKENDS)
def test_long_sums_and_cancellation_raise_no_alarm(tmp_path, backend):
    torch.manual_seed(0)
    draws = [
        torch.randn(2, 4096),
        torch.rand(2, 4096),
        torch.full((2, 4096), 0.1),
        torch.randn(2, 4096) * 1e-4,
        1e3 + torch.rand(2, 4096),
    ]
    runs = [(x, torch.full((2, 4096), 1e4)) for x in draws]
    diff = lower_model(Delicate(), runs[0], backend).run(tmp_path, runs).diff()
    assert (diff.verdict, blamed(diff)) == ("match", [])
    assert diff.table.own_rel_l2.max() > 1e-4


def test_a_few_bad_elements_in_a_large_tensor_are_blamed_with_the_reason(tmp_path):
    torch.manual_seed(0)
    gate = nn.PReLU(100_000)
    gate.weight.data.uniform_(1, 2)
    gated = lower_model(gate, (-torch.ones(1, 100_000),))
    program = gated.with_weight("weight", lambda each: each + 3e-5 * (torch.arange(100_000) < 3))
    (culprit,) = gated.run(tmp_path, program=program).diff().culprits.itertuples()
    assert culprit.own_rel_l2 < culprit.allowance
    assert "an element is off by 3.0e-05" in culprit.finding


def test_a_norm_is_blamed_only_once_a_large_mean_costs_it_much(tmp_path):
    torch.manual_seed(0)
    runs = [(torch.randn(4, 64) + mean,) for mean in (0, 4, 8)]
    norm = lower_model(nn.LayerNorm(64), runs[0])
    assert norm.run(tmp_path, runs).diff().verdict == "match"
    # ExecuTorch 1.5.1 takes the variance in one pass, and a release that does not has nothing to blame.
    diff = norm.run(tmp_path, [(runs[0][0] + 1000,)]).diff()
    assert diff.verdict == ("diverged" if diff.table.rel_l2[0] > 1e-2 else "match")


def test_control_flow_follows_the_branch_that_ran_and_each_iteration(tmp_path):
    branches = subject("branches")
    runs = [branches.inputs, (-branches.inputs[0],)]
    diff = branches.run(tmp_path, runs, branches.with_weight("right.bias", lambda each: each + 0.01)).diff()
    first, second = (list(rows.op) for _, rows in diff.table.groupby("run"))
    assert ("aten.sin" in first, "aten.cos" in first, "aten.cos" in second) == (True, False, True)
    assert first.count("aten.tanh") == 3
    assert list(zip(diff.culprits.run, diff.culprits.op, strict=True)) == [(1, "aten.linear")]


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_run_may_have_another_size(tmp_path, backend):
    diff = subject("dynamic", backend).run(tmp_path, [(torch.randn(size, 8),) for size in (2, 7)]).diff()
    assert diff.verdict == "match"
    assert [rows["shape"].iloc[-1] for _, rows in diff.table.groupby("run")] == [[2, 8], [7, 8]]


def test_channels_last_tensors_are_read_by_their_strides(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Softplus(), nn.Conv2d(4, 2, 1))
    image = torch.randn(1, 3, 4, 5).to(memory_format=torch.channels_last)
    diff = lower_model(model, (image,), "xnnpack").run(tmp_path).diff()
    assert diff.verdict == "match"
    assert diff.tensors(0).device.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(diff.tensors(0).device, model[0](image))


class Chance(nn.Module):
    def forward(self, x):
        values, positions = x.topk(20)
        return (
            values + torch.rand(values.shape),
            torch.arange(64.0)[positions],
            x.argmax(-1),
            x.max(-1).indices,
        )


def test_ties_and_random_numbers_are_no_faults(tmp_path):
    tied = (torch.arange(128).reshape(2, 64) * 7 % 3).float()
    diff = lower_model(Chance(), (tied,)).run(tmp_path).diff()
    assert diff.verdict == "match"
    assert list(diff.table.query("status == 'unchecked'").op) == ["aten.rand"]
    assert "random" in diff.notes[0]
    assert diff.table.rel_l2.max() == 0


@pytest.mark.parametrize(
    ("positions", "right"),
    [([0, 2], True), ([3, 0], True), ([0, 0], False), ([0, 1], False), ([0, 9], False)],
)
def test_a_tie_may_be_broken_any_way_but_not_wrongly(positions, right):
    from inspector.ir.graph import make_node
    from inspector.numerics.ties import is_equally_right

    node = make_node("topk", "aten.topk.default", (("k", 2),), ("values", "positions"))
    source = torch.tensor([5.0, 1.0, 5.0, 5.0])
    assert is_equally_right(node, 1, source, torch.tensor(positions), torch.tensor([2, 3]), 0.0) is right


class Logarithm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([1.5, 2.5, 3.5]))

    def forward(self, x):
        return (x.tanh() * self.gain).log().exp()


@pytest.fixture(scope="module")
def logarithm():
    return lower_model(Logarithm(), (torch.ones(2, 3),))


def test_a_nan_on_both_sides_is_agreement_and_its_maker_is_named(logarithm, tmp_path):
    diff = logarithm.run(tmp_path, [(torch.tensor([[1.0, -1.0, 1.0]] * 2),)]).diff()
    _, note = diff.notes
    assert (diff.verdict, diff.findings.code[0]) == ("match", "nan_made_by_model")
    assert "first NaN is made on both sides, by aten.log" in note
    assert "from its input (-1.904 to 2.666)" in note
    assert list(diff.table.nonfinite) == [0, 0, 2, 2]


def test_a_nan_on_the_device_alone_is_blamed_on_the_first_node_that_has_it(logarithm, tmp_path):
    program = logarithm.with_weight("gain", lambda each: each.index_fill(0, torch.tensor(1), torch.nan))
    diff = logarithm.run(tmp_path, program=program).diff()
    assert blamed(diff) == ["mul"]
    assert "NaN on the device only" in diff.culprits.finding.iloc[0]
    assert list(diff.table.status) == ["ok", "culprit", "inherited", "inherited"]
    assert diff.to_dict()["culprits"][0]["own_rel_l2"] is None
