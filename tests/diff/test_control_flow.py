"""`scan`, Python numbers in bodies, constructs that we do not know, and kernels that users register."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops.scan import scan

import inspector
from tests.support.editing import blamed, edited_record, load_bare
from tests.support.lowering import lower_model


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(4, 4)

    def forward(self, xs, state):
        def step(carried, x):
            hidden = (self.cell(carried[0]) + x).tanh()
            return (hidden, carried[1] + hidden * 0.5), hidden.sin()

        (last, total), each = scan(step, (state.exp(), state.clone()), xs)
        return last.cos() + total, each.erf()


@pytest.fixture(scope="module")
def recurrence():
    torch.manual_seed(0)
    return lower_model(Recurrence(), (torch.randn(3, 2, 4), torch.randn(2, 4)))


def test_each_iteration_of_a_scan_is_checked_and_profiled(recurrence, tmp_path):
    for run in (recurrence.run(tmp_path), load_bare(tmp_path)):
        diff = run.diff()
        assert (diff.verdict, diff.checked) == ("match", diff.total)
        assert list(diff.table.op).count("aten.tanh") == 3
    run = inspector.load(tmp_path)
    assert run.stages().verdict == "match"
    assert {"aten.tanh", "aten.linear"} <= set(run.profile().by("op").op)


def test_a_fault_inside_a_scan_is_blamed_on_its_node(recurrence, tmp_path):
    faulty = recurrence.with_weight("cell.bias", lambda bias: bias + 0.01)
    assert set(recurrence.run(tmp_path, program=faulty).diff().culprits.op) == {"aten.linear"}


def test_an_unknown_construct_is_named(recurrence, tmp_path):
    def rename(document):
        for node in document["graph_module"]["graph"]["nodes"]:
            node["target"] = node["target"].replace("higher_order.scan", "higher_order.spiral")

    record = edited_record(recurrence.lowered.record, {"edge_dialect_exported_program/forward": rename})
    run = load_bare(recurrence.write(tmp_path), record=record)
    with pytest.raises(
        inspector.InspectorError, match=r"spiral is a form of control flow.*test_control_flow"
    ):
        run.diff()
    assert run.profile().runs == 1


class NumbersInBranches(nn.Module):
    def forward(self, x):
        def inner(t):
            return torch.cond(t[0] > 1, lambda u: u * 2.5, lambda u: u - 7, (t + 0.25,))

        return torch.cond(x.sum() > 0, inner, lambda t: t.masked_fill(t < -1, 3.0) / 3, (x,)) * 2


def test_python_numbers_in_nested_branches(tmp_path):
    runs = [(torch.tensor([first, 1.0]),) for first in (2.0, 0.0, -5.0)]
    diff = lower_model(NumbersInBranches(), runs[0]).run(tmp_path, runs).diff()
    assert (diff.verdict, diff.checked) == ("match", diff.total)


class CustomAttention(nn.Module):
    def forward(self, q, k, v):
        return torch.ops.llama.custom_sdpa(q.sin(), k, v, 0, None, 0.0, True).cos()


def test_a_kernel_that_a_user_registered_can_be_a_culprit_and_is_profiled(tmp_path):
    pytest.importorskip("executorch.extension.llm.custom_ops.custom_ops")
    torch.manual_seed(0)
    run = lower_model(CustomAttention(), tuple(torch.randn(3, 1, 4, 2, 8).unbind())).run(tmp_path)
    assert run.diff().verdict == "match"
    assert blamed(run.diff(operators={"llama.custom_sdpa": lambda q, k, v, *_: v})) == ["custom_sdpa"]
    rows = run.profile().table.query("op == 'llama.custom_sdpa'")
    assert dict(zip(rows.name, rows.kind, strict=True)) == {
        "OPERATOR_CALL": "framework",
        "llama::custom_sdpa.out": "kernel",
    }
