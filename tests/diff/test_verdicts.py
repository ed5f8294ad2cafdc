"""A seeded slice of benchmarks/verdicts.py, whose truth is the faulty program's own outputs."""

import pytest

from benchmarks.verdicts import MUST_FIND, trials_of


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "condition", "count"),
    [
        ("mlp", "masks", 18),
        ("mlp", "mixed scales", 18),
        ("audio", "integers", 12),
        ("mobile", "static int8", 18),
        ("mlp", "late runs", 32),
    ],
)
def test_no_fault_that_moves_the_outputs_is_a_match_and_every_healthy_run_is(model, condition, count):
    trials = trials_of(model, condition, count)
    faulty = [each for each in trials if each.moved >= MUST_FIND]
    assert len(faulty) >= 2
    assert [each for each in faulty if each.verdict == "match"] == []
    assert [
        each for each in trials if each.innocent or (each.kind == "healthy" and each.verdict != "match")
    ] == []
