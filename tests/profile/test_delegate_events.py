"""Events inside delegates. Only XNNPACK runs here; the others are written as their sources log them."""

import json
import zipfile

import pytest
import torch

import inspector
from inspector.errors import InspectorError
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source
from tests.support.dump_writer import block, delegate_run, event, inner, profile_of, write_dump
from tests.support.lowering import lower_model
from tests.support.timed_runs import timed

SHADER = '{"kernel_name": "conv2d_float", "operator_id": 1, "dispatch_id": 0}'


def by_name(profile):
    return {row["name"]: row for row in profile.table.to_dict("records")}


def assert_adds_up(profile):
    assert profile.table["self"].sum() == pytest.approx(by_name(profile)["Method::execute"]["mean"])


def test_intervals_on_the_same_clock_nest_and_the_rest_is_unexplained():
    events = [inner(0, 1100, 1300), inner("inner", 1400, 1450), inner("outer", 1350, 1600)]
    profile = profile_of([delegate_run(events)])
    rows = by_name(profile)
    assert [rows[name]["self"] for name in ("0", "inner", "outer", "DELEGATE_CALL")] == [200, 50, 200, 550]
    assert (rows["0"]["delegate_id"], rows["inner"]["delegate_id"]) == (0, "inner")
    assert profile.partitions[["mean", "unexplained", "events"]].values.tolist() == [[1000, 550, 3]]


def test_ethos_u_names_its_events_like_any_others():
    events = [
        event("+EthosUBackend::execute()NPU", 1100, 1900, 0),
        event("EthosUBackend::execute()", 1010, 1990, 0),
    ]
    profile = profile_of([delegate_run(events)])
    assert by_name(profile)["EthosUBackend::execute()"]["self"] == 180
    assert profile.by("kind")[["kind", "mean"]].values.tolist() == [["delegate", 1000], ["framework", 10]]


@pytest.mark.parametrize(
    ("logged", "timing", "unit", "mean"),
    [
        (inner("RPC (execute) time (us)", 0, 7), "value", "ns", 7000),
        (inner("VTCM (bytes)", 0, 4096), "value", "bytes", 4096),
        (inner("HVX threads (count)", 0, 4), "value", "count", 4),
        (inner("aten_relu_default:OpId_17 (cycles)", 0, 1500), "value", "cycles", 1500),
        (inner(SHADER, 1100, 1400), "own clock", "ns", 300),
        (inner("var_5:conv", 1100, 1400, metadata=b'{"operatorName": "convnet"}'), "estimate", "ns", 300),
        (inner(2, 50, 90, metadata=b"\x11"), "own clock", "backend ticks", 40),
        (inner(2, 2**32 - 10, 30), "own clock", "backend ticks", 40),
    ],
)
def test_what_is_no_interval_of_the_call_is_listed_and_never_summed(logged, timing, unit, mean):
    profile = profile_of([delegate_run([logged])])
    (found,) = profile.table[profile.table.delegate_id.notna()].to_dict("records")
    assert (found["timing"], found["unit"], found["mean"]) == (timing, unit, mean)
    assert by_name(profile)["DELEGATE_CALL"]["self"] == 1000
    assert_adds_up(profile)


def test_only_times_follow_the_unit():
    rows = by_name(profile_of([delegate_run([inner("a (us)", 0, 7), inner("b (bytes)", 0, 7)])], unit="ms"))
    assert (rows["a (us)"]["mean"], rows["b (bytes)"]["mean"]) == (pytest.approx(0.007), 7)


def test_a_gpu_time_is_not_read_as_cycles():
    found = by_name(profile_of([delegate_run([inner(SHADER, 10, 40)])], source_unit="cycles"))[SHADER]
    assert (found["mean"], found["unit"]) == (30, "ns")


def test_an_event_that_leaves_its_call_once_is_never_nested():
    profile = profile_of([delegate_run([inner(1, 1100, 1200)]), delegate_run([inner(1, 2500, 2600)])])
    assert by_name(profile)["1"]["timing"] == "own clock"


def test_xnnpack_events_that_pass_the_end_of_their_call_still_add_up():
    profile = profile_of([delegate_run([inner("Add (ND) #1", 1010, 1510), inner("Add (ND) #2", 1510, 2510)])])
    found = by_name(profile)["Add (ND) #2"]
    assert (found["mean"], found["self"], found["backend"]) == (1000, 490, "XnnpackBackend")
    assert_adds_up(profile)


def test_events_inside_a_call_during_which_the_counter_wraps():
    top = 2**32
    events = [inner(0, top - 80, 20), inner(1, 30, 60), event("DELEGATE_CALL", top - 100, 100, 0)]
    rows = by_name(profile_of([block([*events, event("Method::execute", top - 110, 110)])]))
    assert [rows[name]["self"] for name in ("0", "1", "DELEGATE_CALL")] == [100, 30, 70]


def test_the_parser_gets_every_occurrence_and_the_converter_gives_milliseconds():
    runs = [delegate_run([inner(4, 50, 50 + ticks, metadata=bytes([ticks]))]) for ticks in (10, 30)]
    assert by_name(profile_of(runs))["4"]["metadata"] == b"\x0a"
    profile = profile_of(
        runs,
        delegate_metadata_parser=lambda items: {"codes": [item[0] for item in items]},
        delegate_time_scale_converter=lambda name, time: time / int(name),
    )
    found = by_name(profile)["4"]
    assert (found["metadata"], found["mean"], found["unit"]) == ({"codes": [10, 30]}, 5, "ms")


@pytest.mark.parametrize(("divisor", "timing"), [(1e6, "interval"), (1e3, "own clock")])
def test_a_converter_that_disagrees_with_the_clock_takes_events_out_of_the_totals(divisor, timing):
    runs = [delegate_run([inner(1, 1100, 1400)])]
    profile = profile_of(runs, delegate_time_scale_converter=lambda _, time: time / divisor)
    assert by_name(profile)["1"]["timing"] == timing
    assert_adds_up(profile)


@pytest.mark.parametrize("option", ["delegate_metadata_parser", "delegate_time_scale_converter"])
def test_a_failing_callback_is_named(option):
    with pytest.raises(InspectorError, match=f"{option} failed"):
        repr(profile_of([delegate_run([inner(1, 5, 9, metadata=b"x")])], **{option: lambda: 0}).table)


def rerun(folder, inside):
    """The real run's instructions, with `inside` as the events of its first delegate call."""
    kernels = read_dump(open_source(folder / "timing.etdp")).runs[0].kernel_names()
    events = list(inside)
    for instruction, name in kernels.items():
        name = name if name == "DELEGATE_CALL" else f"native_call_{name}"
        events.append(event(name, 1000 * instruction + 1000, 1000 * instruction + 1900, instruction))
    return write_dump([block([*events, event("Method::execute", 900, 99_000)])])


def test_identifiers_go_through_the_delegate_map(tmp_path):
    folder = timed("convnet", "xnnpack")
    nodes = inspector.load(timed("convnet") / "model.etrecord").nodes
    first, second = (nodes[nodes.module == module].debug_handles.iloc[0] for module in ("conv1", "conv2"))
    mapping = {"7": list(first), "both": [*first, *second], "node_1": list(second)}
    with zipfile.ZipFile(folder / "model.etrecord") as old, zipfile.ZipFile(tmp_path / "record", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "delegate_map":
                maps = json.loads(content)
                maps["forward"]["0"] = {"name": "OtherBackend", "delegate_map": mapping}
                content = json.dumps(maps)
            new.writestr(name, content)
    events = [inner(7, 1100, 1200), inner("both", 1200, 1500), inner(17, 1500, 1550)]
    events += [inner("node_1:OpId_3 (cycles)", 0, 5), inner("node_12", 0, 5)]
    profile = inspector.load(tmp_path / "record", rerun(folder, events)).profile()
    rows = by_name(profile)
    assert (rows["7"]["module"], rows["7"]["pairing"], rows["7"]["backend"]) == (
        "conv1",
        "delegate map",
        "OtherBackend",
    )
    assert (rows["both"]["module"], rows["both"]["aten_nodes"]) == ("", ["conv2d", "conv2d_1"])
    assert rows["node_1:OpId_3 (cycles)"]["module"] == "conv2"
    assert set(profile.table[profile.table.pairing.notna()].name) == {"7", "both", "node_1:OpId_3 (cycles)"}
    assert profile.by("module").set_index("module")["mean"]["conv1"] == 100


def test_xnnpack_events_are_tied_by_operator_and_order():
    profile = inspector.load(timed("convnet", "xnnpack")).profile()
    tied = profile.table[profile.table.pairing == "inferred"]
    convolutions = tied[tied.name.str.startswith("Convolution")]
    assert convolutions.module.tolist() == ["conv1", "conv2"]
    assert convolutions.aten_nodes.tolist() == [["conv2d", "batch_norm", "relu"], ["conv2d_1"]]
    assert tied[tied.name.str.startswith("Fully Connected")].module.tolist() == ["head"]
    assert profile.table[profile.table.name.str.startswith("Transpose")].pairing.isna().all()
    assert any("inferred" in note for note in profile.notes)
    assert (profile.partitions.unexplained > 0).all()


def test_no_tie_where_the_count_of_events_and_of_nodes_differ():
    folder = timed("convnet", "xnnpack")
    dump = rerun(folder, [inner("Convolution (NHWC, F32) IGEMM #1", 1100, 1200)])
    profile = inspector.load(folder / "model.etrecord", dump).profile()
    assert profile.table.pairing.isna().all()
    assert "conv1" not in set(profile.by("module").module)


class Parallel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pair = torch.nn.ModuleList([torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)])
        self.last = torch.nn.Linear(8, 8)

    def forward(self, x):
        return self.last(self.pair[0](x) * self.pair[1](x))


def test_nodes_on_parallel_branches_stay_candidates(tmp_path):
    table = lower_model(Parallel(), (torch.randn(2, 8),), "xnnpack").run(tmp_path).profile().table
    products = table[table.name.str.startswith("Fully Connected")]
    assert products.pairing.tolist() == ["inferred, one of 2", "inferred, one of 2", "inferred"]
    assert products.module.tolist() == ["pair", "pair", "last"]
