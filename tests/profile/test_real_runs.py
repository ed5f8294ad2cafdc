"""Profiles of the real runtime's dumps."""

import itertools
import linecache

import pytest
import torch
from executorch.devtools import Inspector
from executorch.devtools.inspector import TimeScale

import inspector
from inspector.errors import InspectorError
from tests.support import models
from tests.support.dump_writer import kernel_run, write_dump
from tests.support.lowering import subject
from tests.support.timed_runs import RUNS, lower, timed, trace

BUILDS = [("convnet", "portable"), ("convnet", "xnnpack"), ("block", "portable"), ("block", "xnnpack")]
EVERY_BUILD = [*BUILDS, ("branches", "portable"), ("cache", "portable"), ("twins", "xnnpack")]


def assert_equals_the_incumbent(dump, unit, scale, **options):
    theirs = Inspector(etdump_path=str(dump), target_time_scale=scale, **options)
    expected = {
        (event.name, None if "::" in event.name else event._instruction_id): event.perf_data
        for block in theirs.event_blocks
        for event in block.events
    }
    rows = inspector.load(dump).profile(unit=unit, **options)._analysis.rows
    assert len(rows) == len(expected)
    for row in rows:
        data = expected[row["name"], row["instruction"]]
        assert [row[key] for key in ("count", "mean", "p50", "p90", "min", "max")] == pytest.approx(
            [len(data.raw), data.avg, data.p50, data.p90, data.min, data.max], rel=1e-9, abs=1e-7
        )


@pytest.mark.parametrize(("model", "backend"), BUILDS)
def test_figures_equal_the_incumbents(model, backend):
    assert_equals_the_incumbent(timed(model, backend) / "timing.etdp", "ns", TimeScale.NS)


def test_figures_equal_the_incumbents_with_its_converter():
    dump = timed("convnet", "xnnpack") / "timing.etdp"
    assert_equals_the_incumbent(
        dump, None, TimeScale.MS, delegate_time_scale_converter=lambda _, time: time / 1e6
    )


def test_the_dump_of_2023(samples):
    assert_equals_the_incumbent(samples / "public/etdump.etdp", "ns", TimeScale.NS)
    table = inspector.load(samples / "public/etdump.etdp").profile().table
    assert (len(table), table[table.name == "Method::execute"]["mean"].item()) == (31, 1_898_821)


@pytest.mark.parametrize(("model", "backend"), EVERY_BUILD)
def test_self_times_and_every_total_add_up_to_the_run(model, backend):
    profile = inspector.load(timed(model, backend)).profile()
    table = profile.table
    whole = table[table.name == "Method::execute"]["mean"].item()
    assert profile.runs == RUNS
    assert table[table.kind != "loading"]["self"].sum() == pytest.approx(whole, rel=1e-12)
    assert (table["self"] >= 0).all()
    for key in ("op", "module", "source", "backend", "kind"):
        assert profile.by(key)["self"].sum() == pytest.approx(whole, rel=1e-12)


def test_kernels_carry_their_module_and_line():
    profile = inspector.load(timed("convnet")).profile()
    rows = profile.table[profile.table.name == "native_call_convolution.out"]
    assert rows.module.tolist() == ["conv1", "conv2"]
    for source, text in zip(rows.source, ("self.conv1(x)", "self.conv2(x)"), strict=True):
        file, _, line = source.rpartition(":")
        assert text in linecache.getline(file, int(line))
    modules = profile.by("module").set_index("module")
    assert modules["mean"]["conv2"] == pytest.approx(rows["mean"].iloc[1])
    assert modules["mean"]["(model)"] == pytest.approx(
        profile.by("backend").set_index("backend")["mean"]["portable"]
    )


def test_branches_are_one_method_even_without_a_record():
    table = inspector.load(timed("branches") / "timing.etdp").profile().table
    counts = dict(zip(table.name, table["count"], strict=True))
    assert table.method.isna().all()
    assert [counts[f"native_call_{op}.out"] for op in ("sin", "cos", "tanh")] == [
        RUNS / 2,
        RUNS / 2,
        3 * RUNS,
    ]


def test_what_fell_back_and_what_it_costs():
    profile = inspector.load(timed("convnet", "xnnpack")).profile()
    table, operators = profile.table, profile.delegation.set_index("op")
    assert operators.loc["aten.erf", ["backend", "fallback", "kernels"]].tolist() == [
        "portable",
        True,
        ["erf.out"],
    ]
    assert operators["mean"]["aten.erf"] == table[table.name == "native_call_erf.out"]["mean"].item()
    assert operators.loc["aten.conv2d", ["backend", "nodes", "fallback"]].tolist() == [
        "XnnpackBackend",
        2,
        False,
    ]
    assert not inspector.load(timed("convnet")).profile().delegation.fallback.any()


@pytest.mark.parametrize("names", [["model.pte"], ["model.etrecord"], ["model.pte", "timing.etdp"]])
def test_every_subset_of_files_says_what_runs_where(names):
    profile = inspector.load(*(timed("convnet", "xnnpack") / name for name in names)).profile()
    operators = profile.delegation
    assert operators[operators.fallback].op.str.contains("erf").any()
    assert set(operators.method) == {"forward"}


@pytest.mark.parametrize("name", ["model.pte", "model.etrecord"])
@pytest.mark.parametrize("other", [("convnet", "xnnpack"), ("block", "portable")])
def test_a_dump_of_another_program_is_refused(name, other):
    with pytest.raises(InspectorError, match="does not belong"):
        inspector.load(timed(*other) / name, timed("convnet") / "timing.etdp").profile()


def test_a_clean_dump_is_preferred_and_a_logged_one_is_warned_of():
    folder = timed("convnet")
    assert any("distorted" in note for note in inspector.load(folder / "run.etdp").profile().notes)
    both = inspector.load(folder).profile()
    assert not any("distorted" in note for note in both.notes)
    assert both.table["mean"].equals(inspector.load(folder / "timing.etdp").profile().table["mean"])


@pytest.mark.parametrize("with_record", [True, False])
@pytest.mark.parametrize(("model", "backend"), [build for build in EVERY_BUILD if build[0] != "branches"])
def test_tensors_that_share_memory_never_live_at_once(model, backend, with_record):
    folder = timed(model, backend)
    profile = inspector.load(folder if with_record else folder / "model.pte").profile()
    tensors, (plan,) = profile.memory.to_dict("records"), profile.arenas.to_dict("records")
    for one, other in itertools.combinations([tensor for tensor in tensors if tensor["bytes"]], 2):
        lower_one, upper_one = sorted((one, other), key=lambda tensor: tensor["offset"])
        apart = lower_one["offset"] + lower_one["bytes"] <= upper_one["offset"]
        assert apart or one["last"] < other["first"] or other["last"] < one["first"], (one, other)
    assert sum(tensor["bytes"] for tensor in tensors if tensor["at_peak"]) == plan["peak"] <= plan["planned"]
    assert not any("unsafe" in note for note in profile.notes)
    assert [tensor["sizes"] for tensor in tensors if tensor["role"] == "state"] == [[12, 8]] * (
        model == "cache"
    )


class Viewed(torch.nn.Module):
    def forward(self, x):
        return x.sin().view(-1).cos().sum() + x


def test_a_view_extends_the_life_of_its_tensor(tmp_path):
    lower(torch.export.export(Viewed(), (torch.randn(10, 10),)), tmp_path)
    profile = inspector.load(tmp_path).profile()
    assert profile.memory[["name", "role", "bytes", "first", "last"]].values.tolist() == [
        ["input", "input", 400, 0, 3],
        ["aten.sin", "intermediate", 400, 0, 1],
        ["aten.cos", "intermediate", 400, 1, 2],
        ["aten.sum", "intermediate", 4, 2, 3],
        ["aten.add", "output", 400, 3, 3],
    ]
    assert profile.arenas[["peak", "peak_instruction"]].values.tolist() == [[1200, 1]]


def test_runs_are_sorted_into_their_methods(tmp_path):
    x = (torch.randn(4, 8),)
    programs = {"twins": models.Twins(), "viewed": Viewed()}
    lower({name: torch.export.export(model, x) for name, model in programs.items()}, tmp_path)
    trace(tmp_path / "model.pte", [x], tmp_path / "timing.etdp", runs=3, methods=list(programs))
    for files in ([tmp_path], [tmp_path / "model.pte", tmp_path / "timing.etdp"]):
        table = inspector.load(*files).profile().table
        assert table[table.name == "native_call_cos.out"][["method", "count"]].values.tolist() == [
            ["viewed", 3]
        ]
    assert set(inspector.load(tmp_path).profile(method="twins").table.method.dropna()) == {"twins"}
    with pytest.raises(InspectorError, match="no method 'other'"):
        inspector.load(tmp_path).profile(method="other")


def test_a_record_with_other_kernels_in_the_same_places_is_refused():
    folder = timed("convnet")
    count = len(inspector.load(folder / "model.etrecord").nodes)
    with pytest.raises(InspectorError, match="kernels are not the operators"):
        inspector.load(folder / "model.etrecord", write_dump([kernel_run([5] * count)])).profile()


def test_time_is_joined_with_error(tmp_path):
    faulty = subject("convnet")
    faulty.write(tmp_path, program=faulty.with_weight("conv2.weight", lambda weight: weight * 1.01))
    trace(tmp_path / "model.pte", [faulty.inputs], tmp_path / "timing.etdp", runs=5)
    run = inspector.load(tmp_path)
    profile = run.profile()
    joined = profile.with_errors()
    (culprit,) = joined[joined.culprit].to_dict("records")
    call = profile.table[(profile.table.module == "conv2") & (profile.table.name == "OPERATOR_CALL")]
    assert (culprit["module"], culprit["p50"]) == ("conv2", call.p50.item())
    assert culprit["own_rel_l2"] == run.diff().culprits.own_rel_l2.item()
    (drawn,) = (points for points in profile.plot("errors").data if points.name == "culprit")
    assert drawn.y == (culprit["own_rel_l2"],)


@pytest.mark.parametrize("view", ["modules", "timeline", "distribution", "runs", "memory"])
def test_every_view_is_a_plotly_figure(view):
    assert inspector.load(timed("convnet", "xnnpack")).profile().plot(view).data
