import numpy as np
import pytest

import inspector
from inspector.errors import InspectorError
from tests.support.dump_writer import block, event, kernel_run, logged_integer, profile_of, write_dump
from tests.support.timed_runs import timed


def noisy(seed, medians, runs=30, noise=0.1, **options):
    durations = np.random.default_rng(seed).lognormal(np.log(medians), noise, (runs, len(medians)))
    return profile_of([kernel_run(run) for run in durations.astype(int).tolist()], **options)


def sessions(seed, medians, count=5, drift=0.02):
    """Several dumps, each at a speed of its own."""
    random = np.random.default_rng(seed)
    speeds = random.lognormal(0, drift, count)
    durations = [
        random.lognormal(np.log(medians) + np.log(each), 0.01, (10, len(medians))) for each in speeds
    ]
    dumps = [write_dump([kernel_run(run) for run in each.astype(int).tolist()]) for each in durations]
    return inspector.load(*dumps).profile()


@pytest.mark.parametrize(
    ("median", "verdict"), [(12_400, "inconclusive"), (7_000, "within noise"), (40_000, "slower")]
)
def test_one_session_a_side_proves_only_a_huge_change(median, verdict):
    comparison = noisy(1, [median], noise=0.001).compare(noisy(2, [10_000], noise=0.001))
    assert comparison.verdict == verdict
    assert any("inspector.compare(" in note for note in comparison.notes) == (verdict != "slower")


def test_sessions_that_vary_are_not_called_a_change():
    sides = [sessions(seed, [10_000], drift=0.2) for seed in range(100)]
    verdicts = [sides[index].compare(sides[index + 50]).verdict for index in range(50)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 1


def test_a_regression_is_found_and_placed():
    comparison = sessions(1, [10_000, 20_000, 100]).compare(sessions(2, [10_000, 10_000, 50]))
    assert comparison.verdict == "slower"
    verdicts = dict(zip(comparison.table.name, comparison.table.verdict, strict=True))
    assert (comparison.table.name[0], verdicts["1 op1.out"], verdicts["2 op2.out"]) == (
        "1 op1.out",
        "slower",
        "minor",
    )
    assert verdicts["0 op0.out"] in ("same", "within noise")
    assert comparison.table.ratio[0] == pytest.approx(2, rel=0.1)


def test_noise_is_not_called_a_change():
    sides = [noisy(seed, [10_000], runs=10, noise=0.3) for seed in range(40)]
    verdicts = [sides[index].compare(sides[index + 20]).verdict for index in range(20)]
    assert set(verdicts) == {"same", "within noise", "inconclusive"}


def test_the_threshold_decides():
    now, before = sessions(1, [11_000]), sessions(2, [10_000])
    assert [now.compare(before, threshold=share).verdict for share in (0.05, 0.2)] == ["slower", "same"]
    assert before.compare(now).verdict == "faster"


def test_few_runs_prove_nothing_unless_they_repeat_exactly():
    assert noisy(1, [20_000], runs=3).compare(noisy(2, [10_000], runs=3)).verdict == "inconclusive"
    assert (
        profile_of([kernel_run([200])] * 2).compare(profile_of([kernel_run([100])] * 2)).verdict == "slower"
    )


def test_units_are_reconciled_or_refused():
    cycles = [kernel_run([998])] * 5
    nanoseconds = profile_of([kernel_run([2000])] * 5, unit="us")
    assert nanoseconds.compare(profile_of(cycles, clock_hz=500e6)).verdict == "same"
    with pytest.raises(InspectorError, match="clock rate"):
        nanoseconds.compare(profile_of(cycles, source_unit="cycles"))


def test_logged_timings_are_not_held_against_clean_ones():
    def runs(logged):
        return profile_of(
            [block([*logged, event("OPERATOR_CALL", 2, 9, 0), event("Method::execute", 1, 10)])] * 5
        )

    comparison = runs([logged_integer(1, 0)]).compare(runs([]))
    assert (comparison.verdict, "logged tensors" in comparison.notes[0]) == ("inconclusive", True)


@pytest.mark.parametrize("model", ["convnet", "block"])
@pytest.mark.parametrize("by", ["node", "module", "op"])
def test_parts_of_two_backends_cover_both_runs(model, by):
    ours, theirs = (
        inspector.load(
            timed(model, backend) / "model.etrecord",
            timed(model, backend) / "run.etdp",
            timed(model, backend) / "run.bin",
        )
        for backend in ("xnnpack", "portable")
    )
    comparison = ours.profile().compare(theirs.profile(), by=by)
    # With one run each, the medians are the times themselves.
    for column in ("p50", "baseline_p50"):
        assert comparison.table[column].sum() == pytest.approx(comparison.methods[column].item())
    nodes = [node for names in comparison.table.aten_nodes for node in names]
    assert len(nodes) == len(set(nodes))


def test_backends_are_aligned_by_aten_node():
    ours, theirs = (
        inspector.load(timed("convnet", backend)).profile() for backend in ("xnnpack", "portable")
    )
    parts = ours.compare(theirs).table.set_index("name")
    table = theirs.table
    assert (
        parts.baseline_p50["conv2d_1"]
        == table[(table.module == "conv2") & (table.kind == "kernel")].p50.item()
    )
    assert (parts.module["conv2d_1"], "conv2d + batch_norm + relu" in parts.index) == ("conv2", True)


def test_a_baseline_without_a_record():
    ours = inspector.load(timed("convnet")).profile()
    same_build = ours.compare(inspector.load(timed("convnet") / "timing.etdp").profile())
    assert (same_build.verdict, set(same_build.table.verdict)) == ("same", {"same"})
    assert "conv2d_1" in set(same_build.table.name)
    other_build = ours.compare(inspector.load(timed("convnet", "xnnpack") / "timing.etdp").profile())
    assert "aligned by operator only" in other_build.notes[0]
    assert other_build.table.set_index("name").loc["erf.out", ["p50", "baseline_p50"]].all()
