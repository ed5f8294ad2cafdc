"""When the diff cannot tell, and what the user can tell it."""

import copy
import zipfile

import pytest
import torch
from executorch.runtime import Runtime

import inspector
from tests.support.editing import blamed, edited_dump, edited_record, is_output, load_bare
from tests.support.lowering import lower_model, subject

EDGE = "edge_dialect_exported_program/forward"


def keeping(wanted):
    def edit(block):
        block.events = [event for event in block.events if not event.debug_event or wanted(event)]

    return edit


def test_a_dump_with_no_tensors_is_inconclusive(traced):
    diff = load_bare(traced("twins"), dump=edited_dump(traced("twins"), keeping(lambda _: False))).diff()
    assert (diff.verdict, diff.total) == ("inconclusive", 0)
    assert "has timings and no tensors" in diff.summary
    assert diff.table.empty
    assert diff.culprits.empty


@pytest.mark.parametrize(("factor", "verdict"), [(1, "match"), (1.01, "diverged")])
def test_program_outputs_alone_give_a_verdict_and_no_single_node(tmp_path, factor, verdict):
    twins = subject("twins")
    folder = twins.write(tmp_path, program=twins.with_weight("first.weight", lambda each: each * factor))
    diff = load_bare(folder, dump=edited_dump(folder, keeping(is_output))).diff(inputs=twins.inputs)
    assert (diff.verdict, diff.total) == (verdict, 1)
    assert any("Only the program's outputs were logged" in note for note in diff.notes)
    assert len(diff.table.aten_nodes[0]) == 8


def test_a_node_that_was_not_logged_is_a_suspect_of_the_next(tmp_path):
    twins = subject("twins")
    folder = twins.write(tmp_path, program=twins.with_weight("first.weight", lambda each: each * 1.01))
    silent = set(inspector.load(folder).find(module="first").instruction)
    diff = load_bare(
        folder, dump=edited_dump(folder, keeping(lambda e: e.debug_event.instruction_id not in silent))
    ).diff()
    assert (blamed(diff), list(diff.culprits.suspects)) == (["relu"], [["linear"]])


def test_a_cut_off_buffer_is_checked_as_far_as_it_goes(traced):
    buffer = (traced("block") / "run.bin").read_bytes()
    diff = load_bare(traced("block"), debug_buffer=buffer[: len(buffer) // 2]).diff()
    assert (diff.verdict, blamed(diff)) == ("inconclusive", [])
    assert "is cut off" in diff.summary
    assert 0 < diff.checked < diff.total


def test_a_run_that_fails_midway_names_where(tmp_path):
    lookup = lower_model(
        torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Embedding(4, 3), torch.nn.Tanh()), (torch.arange(4),)
    )
    program = Runtime.get().load_program(lookup.lowered.program, enable_etdump=True, debug_buffer_size=4096)
    beyond_the_table = torch.arange(4) * 9
    with pytest.raises(RuntimeError):
        program.load_method("forward").execute([beyond_the_table])
    program.write_etdump_result_to_file(str(tmp_path / "run.etdp"), str(tmp_path / "run.bin"))
    diff = inspector.load(tmp_path, record=lookup.lowered.record).diff(inputs=beyond_the_table)
    assert (diff.verdict, blamed(diff), diff.table.status[0]) == ("inconclusive", [], "ok")
    assert "failed at instruction 1 (1, aten.embedding" in diff.summary


def test_an_unknown_operator_is_named_passed_over_and_can_be_supplied(traced):
    def rename(document):
        node = next(node for node in document["graph_module"]["graph"]["nodes"] if ".erf." in node["target"])
        node["target"] = "torch.ops.vendor.erf.default"

    run = load_bare(traced("twins"), record=edited_record(subject("twins").lowered.record, {EDGE: rename}))
    diff = run.diff()
    assert (diff.verdict, diff.checked) == ("inconclusive", diff.total - 1)
    assert "vendor.erf.default is not registered here" in diff.summary
    assert diff.table.rel_l2.iloc[-1] < 1e-6
    assert run.diff(operators={"vendor.erf": torch.erf}).verdict == "match"
    assert blamed(run.diff(operators={"vendor::erf": lambda x: x.tanh()})) == ["erf"]


@pytest.fixture(scope="module")
def rounded(tmp_path_factory):
    """One partition of several has its weight rounded to float16."""
    block = subject("block", "xnnpack")
    return block.run(
        tmp_path_factory.mktemp("rounded"),
        program=block.with_weight("qkv.weight", lambda w: w.half().float()),
    )


def test_errors_of_float16_diverge_with_one_hint_until_they_are_declared(tmp_path):
    """The record of a float32 model beside a run of a backend that computes in float16."""
    torch.manual_seed(0)
    model, x = (
        torch.nn.Sequential(torch.nn.Linear(256, 64), torch.nn.ReLU(), torch.nn.Linear(64, 32)),
        torch.randn(8, 256),
    )
    full = lower_model(model, (x,), "xnnpack")
    half = lower_model(copy.deepcopy(model).half(), (x.half(),), "xnnpack")
    narrow = Runtime.get().load_program(half.lowered.program).load_method("forward").execute([x.half()])[0]
    wide = full.run(tmp_path).diff().tensors(0).device
    buffer = (
        (tmp_path / "run.bin").read_bytes().replace(wide.numpy().tobytes(), narrow.float().numpy().tobytes())
    )
    assert load_bare(tmp_path, debug_buffer=buffer).diff().notes == [], "XNNPACK has no float16 mode"
    with zipfile.ZipFile(tmp_path / "model.etrecord") as record:
        renamed = record.read("delegate_map").replace(b"XnnpackBackend", b"VendorBackend")
    record = edited_record(full.lowered.record, {"delegate_map": renamed})
    run = load_bare(tmp_path, debug_buffer=buffer, record=record)
    assert run.diff().verdict == "diverged"
    assert ["float16" in note for note in run.diff().notes] == [True]
    assert run.diff(precision="float16").verdict == "match"
    assert run.diff(precision={"OtherBackend": "float16"}).verdict == "diverged"


def test_one_partition_among_right_ones_gets_no_hint_of_float16(rounded):
    assert (rounded.diff().verdict, list(rounded.diff().findings.cause)) == ("diverged", ["constant"])


def test_declared_float16_still_finds_a_real_fault(tmp_path):
    block = subject("block", "xnnpack")
    run = block.run(tmp_path, program=block.with_weight("qkv.weight", lambda each: each * 1.05))
    assert list(run.diff().findings.cause) == ["constant"]
    assert blamed(run.diff(precision="float16")) == ["linear"]


@pytest.mark.parametrize(
    ("tolerance", "verdict"),
    [
        (1e-2, "match"),
        ({"qkv": 1e-2}, "match"),
        ({"aten.linear": 1e-2}, "match"),
        ({"Xnnpack*": 1e-2}, "match"),
        ({"up": 1e-2}, "diverged"),
        ({"*": 1e-2, "qkv": 1e-6}, "diverged"),
        ({"qkv": lambda device, reference: torch.allclose(device, reference, atol=1e-2)}, "match"),
    ],
)
def test_the_user_s_tolerance_replaces_the_allowance(rounded, tolerance, verdict):
    assert rounded.diff(tolerance=tolerance).verdict == verdict


def test_a_tolerance_that_matches_nothing_is_pointed_out(rounded):
    assert any("'qvk' matches no" in note for note in rounded.diff(tolerance={"qvk": 1}).notes)


def test_the_user_s_metrics_become_columns(rounded):
    def largest(device, reference):
        return (device.double() - reference.double()).nan_to_num(0).abs().max()

    table = rounded.diff(metrics={"largest": largest, "some": {"qkv": largest}}).table
    assert list(table.largest) == list(table.max_abs)
    assert list(table.own_largest) == list(table.own_max_abs)
    assert list(table.dropna(subset="some").module) == ["qkv"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": 4}, "has no run 4"),
        ({"method": "encode"}, "no method 'encode'"),
        ({"precision": "int8"}, "precision 'int8' is unknown"),
        ({"tolerance": -1}, "tolerance -1"),
        ({"metrics": {"mse": max}}, "already has a column"),
    ],
)
def test_bad_options_are_refused(rounded, options, message):
    with pytest.raises(inspector.InspectorError, match=message):
        rounded.diff(**options)
