"""Faults in a language model are named with their layer, and with the step at which they begin."""

import pytest
import torch

import inspector
from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.replay.tensors import as_value
from tests.support.editing import load_bare
from tests.support.language import CACHE, FusedAttention, Language, steps
from tests.support.lowering import lower_model
from tests.support.sharing import made_once

RUNS = steps(*range(8))


def lowered(name, make):
    return made_once(f"language_{name}", lambda: lower_model(make(), RUNS[0]))


@pytest.fixture(scope="module")
def tabled():
    return lowered("tabled", Language)


def from_position(first, change):
    return lambda table: torch.cat([table[:first], change(table[first:])])


def first_culprit(diff):
    row = diff.table[diff.table.status == "culprit"].iloc[0]
    return row.run, row.module


FAULTS = {
    "angles": from_position(5, lambda angles: angles * 1.5),
    "mask": from_position(5, lambda mask: mask.roll(1, 1)),
    "slots": from_position(5, lambda slots: torch.where(slots > 0, (slots + 1) % CACHE, slots)),
}


def test_a_healthy_generation_matches_from_the_dump_alone(tabled, tmp_path):
    run = load_bare(tabled.write(tmp_path, RUNS))
    diff, tokens = run.diff(), run.tokens()
    assert (diff.verdict, diff.checked) == ("match", diff.total)
    assert (tokens.first_difference, list(tokens.table.position)) == (None, list(range(8)))
    assert tokens.table.kl.max() < 1e-8


@pytest.mark.parametrize("table", FAULTS)
def test_a_fault_is_named_with_the_step_where_it_begins(tabled, tmp_path, table):
    program = tabled.with_weight(f"layers.1.attention.{table}", FAULTS[table])
    tabled.write(tmp_path, RUNS, program)
    diff = load_bare(tmp_path, inputs=RUNS).diff()
    assert (diff.verdict, first_culprit(diff)) == ("diverged", (5, "layers.1.attention"))
    assert set(diff.culprits.module) == {"layers.1.attention"}
    assert "It begins in run 5." in str(diff)
    assert list(inspector.load(tmp_path).diff().findings.names[0]) == [f"layers.1.attention.{table}"]


def test_a_quick_look_checks_in_full_the_steps_whose_logits_stand_out(tabled, tmp_path):
    program = tabled.with_weight("layers.0.attention.angles", FAULTS["angles"])
    run = load_bare(tabled.write(tmp_path, RUNS, program), inputs=RUNS)
    diff = run.diff(all_runs=False)
    checks = [each["check"] for each in diff.to_dict()["runs"]]
    assert checks[:6] == ["full", "full", "outputs", "outputs", "outputs", "full"]
    assert first_culprit(diff) == (5, "layers.0.attention")
    assert {each["check"] for each in run.diff().to_dict()["runs"]} == {"full"}


def test_a_quick_look_is_no_match_and_says_which_steps_it_skimmed(tabled, tmp_path):
    diff = tabled.run(tmp_path, RUNS).diff(all_runs=False)
    assert diff.verdict == "inconclusive"
    assert any("only in runs 0–1" in note for note in diff.notes)


def test_a_gap_in_the_positions_is_a_warning(tabled, tmp_path):
    diff = tabled.run(tmp_path, steps(0, 1, 3)).diff()
    assert diff.verdict == "match"
    assert {"position_gap", "unwritten_slots"} <= set(diff.findings.code)


def test_fused_attention_is_checked_and_can_be_blamed(tmp_path):
    fused = lowered("fused", lambda: Language(FusedAttention))
    healthy = fused.run(tmp_path, RUNS[:3]).diff()
    attention = healthy.table[healthy.table.op.str.contains("sdpa")]
    assert (healthy.verdict, list(attention.status)) == ("match", ["ok"] * 6)

    buffer = (tmp_path / "run.bin").read_bytes()
    right = healthy.tensors(attention.index[-1]).device
    (tmp_path / "run.bin").write_bytes(
        buffer.replace(right.numpy().tobytes(), (right * 1.1).numpy().tobytes())
    )
    diff = load_bare(tmp_path).diff()
    assert attention.index[-1] in diff.table.index[diff.table.status == "culprit"]


@pytest.mark.slow
def test_wrong_scales_in_one_layer_are_named_without_the_program(tmp_path):
    out = tmp_path / "healthy"
    healthy = inspector.capture(
        Language(), RUNS[:3], partitioner="xnnpack", quantizer="int8-dynamic", out=out
    )
    assert healthy.diff().verdict == "match"
    assert {"float_token", "float_kl"} <= set(healthy.tokens().table)

    graph = Record(open_source(out / "model.etrecord")).device_graph("forward")
    largest = Language().layers[1].feed.weight.abs().amax(1)
    stored = (as_value(each) for each in graph.weights.values())
    scales = next(
        each
        for each in stored
        if each.shape == largest.shape
        and each.is_floating_point()
        and torch.allclose(each * 127.5, largest, rtol=0.02)
    )
    program = (out / "model.pte").read_bytes()
    (out / "model.pte").write_bytes(
        program.replace(scales.numpy().tobytes(), (scales * 1.05).numpy().tobytes())
    )
    inspector.capture(out / "model.pte", RUNS[:3], out=tmp_path / "faulty")
    diff = load_bare(tmp_path / "faulty", inputs=RUNS[:3]).diff()
    assert (diff.verdict, first_culprit(diff)[0], len(diff.culprits)) == ("diverged", 0, 1)
    nodes = healthy.graph("exported_program")
    assert set(nodes.name[nodes.module == "layers.1.feed"]) & set(diff.culprits.aten_nodes.iloc[0])


@pytest.mark.parametrize(
    ("name", "causes"),
    [("healthy", []), ("keys_and_values_swapped", ["operator"]), ("position_skipped", ["input"])],
)
def test_the_files_of_executorchs_exporter(samples, name, causes):
    diff = inspector.load(samples / "language-models" / f"{name}.zip").diff()
    assert (diff.verdict, list(diff.findings.cause.dropna().unique())) == (
        "diverged" if causes else "match",
        causes,
    )
