"""Why nodes were not delegated. The truth is what XNNPACK's real partitioner did."""

import json

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torch.nn import functional as F

import inspector
from inspector.api.result import view_of
from inspector.backends.portable import PORTABLE
from inspector.backends.xnnpack.refusals import OPERATORS, SINCE_1_6, refusal
from inspector.profile.refusals import refusals, refusals_by_line
from inspector.views.wording import Wording

IMAGE = torch.linspace(-1, 1, 2 * 8 * 8).reshape(1, 2, 8, 8)


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1)

    def forward(self, x):
        x = self.last(self.first(x).erf())
        return (
            x.softmax(1),
            x**3,
            x[..., ::2],
            x.flatten(2).mean(-1),
            torch.add(x, x.relu(), alpha=2),
            F.avg_pool2d(x, 3, 1, 1),
            F.max_pool2d(x, 2, 3),
            F.conv2d(x, x[:, :, :2, :2]),
            x.max(1)[1],
            x.long() * 2,
        )

    def other(self, x):
        return self.first(x).softmax(2)


def analysis_of(run):
    return view_of(run.profile()).subject


def reasons_of(analysis, method="forward"):
    return {each.op: Wording().clause(each.reason) for each in refusals(analysis) if each.method == method}


def own_lowering(programs):
    return to_edge_transform_and_lower(programs, partitioner=[XnnpackPartitioner()], generate_etrecord=True)


@pytest.fixture(scope="module")
def run():
    return inspector.capture(Awkward(), {"forward": (IMAGE,), "other": (IMAGE,)}, lower=own_lowering)


def test_our_list_of_operators_is_the_partitioner_s():
    assert set(XnnpackPartitioner().target_partitioner_configs) | SINCE_1_6 == OPERATORS


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("aten.erf", "has no aten.erf"),
        ("aten._softmax", "dim is 1"),
        ("aten.pow", "exponent is 3"),
        ("aten.slice_copy", "step is 2"),
        ("aten.mean", "rank is 3"),
        ("aten.add", "alpha is 2"),
        ("aten.avg_pool2d", "padding is [1, 1]"),
        ("aten.max_pool2d", "stride is [3, 3]"),
        ("aten.convolution", "weight is computed"),
        ("aten.max", "indices are used"),
        ("aten.mul", "int64"),
    ],
)
def test_a_reason_names_the_value_that_was_refused(run, op, words):
    reasons = {
        name.removesuffix("_with_indices"): text for name, text in reasons_of(analysis_of(run)).items()
    }
    assert words in reasons[op]


def test_each_method_has_its_own_reasons(run):
    assert "dim is 2" in reasons_of(analysis_of(run), "other")["aten._softmax"]


def test_no_rule_objects_to_a_node_that_was_delegated(run):
    known = analysis_of(run).maps["forward"]
    nodes = [node for each in known.instructions.values() if each.backend != PORTABLE for node in each.nodes]
    assert len(nodes) > 3 and not any(refusal(known.method.program, node) for node in nodes)


def test_a_line_has_its_time_and_the_partitions_that_it_splits(run):
    rows = [row for row in refusals_by_line(analysis_of(run)) if row["method"] == "forward"]
    splits = {row["ops"][0]: row["splits"] for row in rows}
    assert (splits["aten.erf"], splits["aten._softmax"]) == (1, 0)
    assert all("test_refusals.py" in row["source"] and row["typical"] > 0 for row in rows)


def test_a_program_without_a_delegate_is_told_so():
    run = inspector.capture(nn.ReLU(), (IMAGE,), run=False)
    assert "no delegate" in repr(run.profile()).splitlines()[1] and refusals(analysis_of(run)) == []


def test_the_profile_points_to_tune(run):
    assert "inspector.tune" in repr(run.profile())


def test_the_report_of_an_earlier_release_fills_in_what_the_rules_do_not_know(tmp_path):
    from executorch.backends.xnnpack.partition.config import ReLUConfig

    model, only_relu = nn.Sequential(nn.ReLU(), nn.Tanh()), XnnpackPartitioner(configs=[ReLUConfig])
    captured = inspector.capture(model, (IMAGE,), partitioner=only_relu, out=tmp_path, run=False)
    assert "partitioner's options" in reasons_of(analysis_of(captured))["aten.tanh"]
    (tmp_path / "fallbacks.json").write_text(json.dumps({"etinspect.fallbacks": {"tanh": "not enabled"}}))
    assert list(inspector.load(tmp_path).profile().delegation.reason.dropna()) == ["not enabled"]
