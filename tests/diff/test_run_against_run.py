import pytest

import inspector
from inspector.errors import InspectorError
from tests.support.lowering import subject


def tensors(ours, theirs):
    return inspector.load(ours).profile().compare(inspector.load(theirs).profile()).tensors


@pytest.mark.parametrize("model", ["convnet", "block"])
def test_two_healthy_backends_agree_wherever_they_meet(traced, model):
    table = tensors(traced(model, "xnnpack"), traced(model))
    assert table.instruction.notna().sum() >= 3
    assert (table.instruction != table.baseline_instruction).any()
    assert "output 0" in set(table.name)
    assert table.rel_l2.max() < 1e-5


def test_a_run_equals_itself_in_every_tensor(traced):
    table = tensors(traced("branches"), traced("branches"))
    assert (table.max_abs == 0).all()
    assert table.name.str.contains("tanh").sum() == 3


def test_the_first_difference_is_where_the_programs_part(traced, tmp_path):
    healthy = subject("convnet")
    healthy.write(tmp_path, program=healthy.with_weight("conv2.weight", lambda weight: weight * 1.01))
    table = tensors(tmp_path, traced("convnet"))
    first = table[table.max_abs > 0].iloc[0]
    assert (first.module, first.rel_l2) == ("conv2", pytest.approx(0.01, rel=0.2))


def test_a_side_without_tensors_is_refused(traced):
    with pytest.raises(InspectorError, match="debug buffer"):
        tensors(traced("convnet"), traced("convnet") / "run.etdp")


def test_runs_on_different_inputs_are_refused(traced, tmp_path):
    healthy = subject("convnet")
    healthy.write(tmp_path, runs=[(healthy.inputs[0] + 1,)])
    with pytest.raises(InspectorError, match="different inputs"):
        tensors(tmp_path, traced("convnet"))
