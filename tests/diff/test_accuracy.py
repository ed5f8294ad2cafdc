"""A quick part of benchmarks/accuracy.py."""

import pytest

from benchmarks.accuracy import float_trials
from benchmarks.accuracy_summary import MUST_FIND


@pytest.mark.parametrize(
    ("architecture", "backend"), [("llama", "xnnpack"), ("unet", "portable"), ("experts", "xnnpack")]
)
def test_faults_are_named_and_nothing_else_is(architecture, backend):
    trials = list(float_trials(architecture, backend, quick=True))
    large = [trial for trial in trials if trial.moved >= MUST_FIND]
    assert len(large) >= 10
    assert [trial for trial in large if not trial.named] == []
    assert [trial for trial in trials if trial.innocent] == []
    assert {trial.verdict for trial in trials if trial.kind == "healthy"} == {"match"}
