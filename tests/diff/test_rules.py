"""Blame and the verdict, on hand-built runs."""

from types import SimpleNamespace

import pytest

from inspector.diff.blame import Blame
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.conclusion import Conclusion
from inspector.diff.walk import Start
from inspector.findings import Cause, doubt, fault, remark, verdict_of, warning
from inspector.mapping.method import Description
from inspector.numerics.judgment import Judgment
from inspector.numerics.metrics import Metrics
from tests.support.graphs import graph_of, kernel, paired

GRAPH = graph_of("a = exp(x) @1", "b = sin(a) @2", "c = cos(x) @3", "d = mul(b, c) @4")
EXACT, OFF = Metrics(count=4), Metrics(count=4, error_energy=1, reference_energy=100)
JUDGMENTS = {
    ".": Judgment(False, EXACT, allowance=1e-6),
    "x": Judgment(True, OFF, allowance=1e-6),
    "?": Judgment(excuse=remark("unknown_operator", op="vendor.op")),
    "r": Judgment(excuse=remark("random_operator", op="aten.rand")),
}


def concluded(marks, findings=(), kernels=("exp", "sin", "cos", "mul"), **changes):
    """`marks` has a letter for each tensor: right, wrong, not replayed or random."""
    run = paired(GRAPH, *(kernel(name, handle) for handle, name in enumerate(kernels, 1)))
    describe = lambda nodes: Description(aten_nodes=tuple(each.name for each in nodes), op="op")  # noqa: E731
    vars(run.method).update(name="forward", describe=describe, plan=None)
    tensors = [
        CheckedTensor(check, check.results[0], list(check.members), JUDGMENTS[mark], accumulated=OFF)
        for check, mark in zip(run.checks, marks, strict=True)
    ]
    vars(tensors[1]).update(changes)
    checked = SimpleNamespace(number=0, paired=run, tensors=tensors, tainted=set(), findings=list(findings))
    vars(checked).update(
        start=Start({}, {}), device_outputs=[], reference_outputs=[], is_skimmed=False, restarted=()
    )
    blame, conclusion = Blame(checked), Conclusion()
    conclusion.add_run(checked, blame.tensors, blame.rows(None))
    summary, found, culprits = conclusion.conclude()
    statuses = " ".join(row.status for row in conclusion.rows)
    return SimpleNamespace(statuses=statuses, summary=summary, findings=found, culprits=culprits)


@pytest.mark.parametrize(
    ("marks", "statuses", "verdict"),
    [
        ("....", "ok ok ok ok", "match"),
        ("x...", "culprit inherited ok inherited", "diverged"),
        (".x.x", "ok culprit ok culprit", "diverged"),
        ("..x.", "ok ok culprit inherited", "diverged"),
        (".?..", "ok unchecked ok ok", "inconclusive"),
        (".?x.", "ok unchecked culprit inherited", "diverged"),
        (".r..", "ok unchecked ok ok", "match"),
        ("rrrr", "unchecked unchecked unchecked unchecked", "inconclusive"),
    ],
)
def test_only_an_own_error_is_blamed_and_only_its_readers_inherit(marks, statuses, verdict):
    result = concluded(marks)
    assert (result.statuses, verdict_of(result.findings)) == (statuses, verdict)


def test_a_kernel_that_the_graph_does_not_have_is_doubted_and_so_is_its_reader():
    result = concluded(".x.x", kernels=("exp", "tanh", "cos", "mul"))
    assert (result.statuses, verdict_of(result.findings)) == ("ok unchecked ok unchecked", "inconclusive")


@pytest.mark.parametrize(
    ("finding", "verdict", "summary"),
    [
        (fault("lost_initial_value", Cause.STATE), "diverged", "lost_initial_value"),
        (doubt("unsure_buffer"), "inconclusive", "unsure_buffer"),
        (warning("nan_from_model"), "match", "agrees_but"),
        (remark("buffer_reset"), "match", "all_agree"),
    ],
)
def test_the_gravest_finding_makes_the_verdict_and_the_summary(finding, verdict, summary):
    result = concluded("....", [remark("only_outputs"), finding])
    assert (verdict_of(result.findings), result.summary.code, result.culprits) == (verdict, summary, [])


def test_a_stale_weight_keeps_its_culprit_and_has_no_operator_finding():
    result = concluded(".x..", stale=("w",))
    assert ([(each.cause, each.rows) for each in result.findings], result.culprits) == (
        [(Cause.CONSTANT, (1,))],
        [1],
    )


def test_the_reader_of_overwritten_memory_is_no_culprit():
    result = concluded("....", misread=fault("memory_overwritten", Cause.MEMORY))
    assert (result.statuses, result.culprits) == ("ok inherited ok inherited", [])
    assert [each.cause for each in result.findings] == [Cause.MEMORY]
