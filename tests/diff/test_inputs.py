"""Where a run's inputs come from, and what is said when the device ran others."""

import numpy as np
import pytest
import safetensors.torch
import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer

import inspector
from tests.support.editing import blamed, edited_dump, edited_record, load_bare
from tests.support.lowering import BACKENDS, lower_model, subject

OTHER = torch.randn(2, 8, generator=torch.Generator().manual_seed(5))


def test_other_inputs_than_the_record_s_are_inconclusive_until_they_are_given(tmp_path):
    run = load_bare(subject("twins").write(tmp_path, [(OTHER,)]))
    diff = run.diff()
    assert (diff.verdict, blamed(diff)) == ("inconclusive", [])
    assert "other inputs than the record's representative inputs, or that node is wrong" in diff.summary
    settled = run.diff(inputs=OTHER)
    assert (settled.verdict, settled.inputs) == ("match", {0: "the given inputs"})


@pytest.mark.parametrize(
    ("change", "verdict", "culprits"),
    [
        (lambda each: each * 1.1, "diverged", ["conv2d"]),
        (lambda each: torch.cat([-9 * each[:1], each[1:]]), "diverged", ["conv2d"]),
        # Negated weights give what a negated input would.
        (lambda each: -each, "inconclusive", []),
    ],
    ids=["scaled", "one filter", "negated"],
)
def test_with_given_inputs_the_first_node_is_blamed_unless_other_inputs_would_look_the_same(
    tmp_path, change, verdict, culprits
):
    block = subject("convnet")
    run = load_bare(block.write(tmp_path, program=block.with_weight("conv1.weight", change)))
    assert run.diff().verdict == "inconclusive"
    diff = run.diff(inputs=block.inputs)
    assert (diff.verdict, blamed(diff)) == (verdict, culprits)


def test_a_healthy_device_that_ran_other_inputs_than_the_given_ones_is_not_blamed(tmp_path):
    block = subject("convnet")
    folder = block.write(tmp_path, [(torch.rand_like(block.inputs[0]),)])
    bare, whole = (run.diff(inputs=block.inputs) for run in (load_bare(folder), inspector.load(folder)))
    assert (bare.verdict, blamed(bare), bare.findings.code[0]) == ("inconclusive", [], "unsure_given_inputs")
    assert (whole.verdict, blamed(whole), whole.findings.cause[0]) == ("diverged", [], "input")


MEAN, DEVIATION = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
MISTAKES = {
    "is 255 times too large": lambda x: x * 255,
    "is 255 times too small": lambda x: x / 255,
    "was mapped from": lambda x: (x - 0.5) / 0.5,
    "was not mapped from": lambda x: x * 0.5 + 0.5,
    "has its channels reversed": lambda x: x[:, [2, 1, 0]],
    "was normalized": lambda x: (x - MEAN) / DEVIATION,
    "was not normalized": lambda x: x * DEVIATION + MEAN,
    "holds pixels of 0 to 255": lambda x: 255 * x * DEVIATION + 255 * MEAN,
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_an_input_that_the_app_prepared_otherwise_blames_no_node(tmp_path, mistake):
    convnet = subject("convnet")
    (image,) = convnet.inputs
    diff = load_bare(convnet.write(tmp_path, [(MISTAKES[mistake](image),)])).diff(inputs=image)
    assert (diff.verdict, blamed(diff), diff.findings.cause[0]) == ("diverged", [], "input")
    assert f"The device's input x {mistake}" in diff.summary


def test_other_indices_are_read_off_the_embedding_and_a_wrong_table_is_still_blamed(tmp_path):
    torch.manual_seed(0)
    ids = torch.tensor([[3, 1, 4], [1, 5, 9]])
    table = lower_model(torch.nn.Sequential(torch.nn.Embedding(12, 8), torch.nn.Tanh()), (ids,))
    diff = load_bare(table.write(tmp_path, [(ids.where(ids != 5, 11),)])).diff(inputs=ids)
    assert (diff.verdict, blamed(diff)) == ("diverged", [])
    assert "was 11, expected 5" in diff.summary
    wrong = table.with_weight("0.weight", lambda each: each * 1.01)
    assert blamed(load_bare(table.write(tmp_path, program=wrong)).diff(inputs=ids)) == ["embedding"]


def test_inputs_that_a_delegate_logged_are_used(tmp_path):
    diff = load_bare(subject("twins", "xnnpack").write(tmp_path, [(OTHER,)])).diff()
    assert (diff.verdict, diff.inputs) == ("match", {0: "logged by the device"})
    assert "ran other values of x" in diff.notes[0]


def test_another_size_than_the_record_s_blames_nothing(tmp_path):
    diff = load_bare(subject("dynamic").write(tmp_path, [(torch.randn(6, 8),)])).diff()
    assert (diff.verdict, blamed(diff)) == ("inconclusive", [])


def test_with_no_inputs_at_all_the_rest_is_still_checked(traced):
    members = [
        "representative_inputs",
        "exported_program_example_inputs",
        "edge_dialect_exported_program/forward_example_inputs",
    ]
    record = edited_record(subject("twins").lowered.record, dict.fromkeys(members))
    diff = load_bare(traced("twins"), record=record).diff()
    assert (diff.verdict, diff.checked, diff.total) == ("inconclusive", 9, 10)
    assert "pass inputs=" in diff.summary


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_channels_last_input_that_was_read_as_contiguous_is_named(tmp_path, backend):
    convnet = subject("convnet", backend)
    (image,) = convnet.inputs
    folder = convnet.write(tmp_path, [(image.permute(0, 2, 3, 1).reshape(image.shape),)])
    diff = load_bare(folder).diff(inputs=image)
    assert (diff.verdict, blamed(diff)) == ("diverged", [])
    assert "read the channels-last input x as contiguous" in diff.summary


SAVERS = {
    "x.pt": lambda path, x, positions: torch.save((x, positions), path),
    "x.npz": lambda path, x, positions: np.savez(path, positions=positions.numpy(), x=x.numpy()),
    "unnamed.npz": lambda path, x, positions: np.savez(path, x.numpy(), positions.numpy()),
    "x.safetensors": lambda path, x, positions: safetensors.torch.save_file(
        {"x": x, "positions": positions}, path
    ),
}


@pytest.fixture(scope="module")
def prompt(tmp_path_factory):
    inputs = (torch.randn(3, 8), torch.arange(3))
    folder = subject("cache").write(tmp_path_factory.mktemp("prompt"), [inputs])
    (folder / "inputs.pt").unlink()
    return folder, inputs


@pytest.mark.parametrize("name", SAVERS)
def test_inputs_from_one_file(prompt, command, tmp_path, name):
    folder, inputs = prompt
    SAVERS[name](tmp_path / name, *inputs)
    assert command("diff", folder).exit_code == 2
    assert command("diff", folder, "--inputs", tmp_path / name).exit_code == 0


def test_inputs_from_one_file_each_raw_or_not(prompt, command, tmp_path):
    folder, (x, positions) = prompt
    x.numpy().tofile(tmp_path / "x.bin")
    np.save(tmp_path / "positions.npy", positions.numpy())
    assert (
        command(
            "diff", folder, "--inputs", tmp_path / "x.bin", "--inputs", tmp_path / "positions.npy"
        ).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((OTHER, OTHER), "takes 1 inputs"),
        (OTHER.double(), r"input x is float64\[2, 8\], and the method takes float32\[2, 8\]"),
        (b"\0" * 10, "10 raw bytes"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(traced, inputs, message):
    with pytest.raises(inspector.InspectorError, match=message):
        inspector.load(traced("twins")).diff(inputs=inputs)


def test_nested_and_keyword_inputs_go_by_name_whatever_their_order(traced):
    pair, unused, count, scale = subject("oddities").inputs
    given = (({"b": pair["b"], "a": pair["a"]}, unused, count), {"scale": scale})
    assert load_bare(traced("oddities")).diff(inputs=given).verdict == "match"


def bundled(tmp_path, each, cases):
    (tmp_path / "plain.pte").write_bytes(each.lowered.program)
    suite = MethodTestSuite("forward", [MethodTestCase(*case) for case in cases])
    return serialize_from_bundled_program_to_flatbuffer(
        BundledProgram(None, [suite], str(tmp_path / "plain.pte"))
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stale_index", [-1, 0])
def test_each_run_finds_its_test_case(tmp_path, backend, stale_index):
    twins = subject("twins", backend)
    inputs = [(OTHER + shift,) for shift in (0, 0.001, 3)]
    bundle = bundled(tmp_path, twins, [(each, (twins.model(*each),)) for each in inputs])
    folder = twins.write(tmp_path / "run", [inputs[2], inputs[1]])
    dump = edited_dump(folder, lambda block: setattr(block, "bundled_input_index", stale_index))
    diff = load_bare(folder, program=bundle, dump=dump).diff()
    assert diff.verdict == "match"
    listed = inspector.load(bundle).cases
    assert list(zip(listed.method, listed.case, strict=True)) == [("forward", case) for case in range(3)]
    torch.testing.assert_close(
        (listed.inputs[2], listed.expected_outputs[2]), ([*inputs[2]], [twins.model(*inputs[2])])
    )
    assert diff.table.groupby("run").case.first().tolist() == [2, 1]
    assert dict(zip(diff.cases.case, diff.cases.status, strict=True)) == {0: "not run", 1: "pass", 2: "pass"}


def test_cases_fail_under_their_tolerance_the_worst_first(tmp_path):
    twins = subject("twins")
    inputs = [(OTHER - 30,), (OTHER - 3,), (OTHER + 3,)]
    bundle = bundled(tmp_path, twins, [(each, (twins.model(*each),)) for each in inputs])
    run = load_bare(
        twins.write(tmp_path / "run", inputs, twins.with_weight("first.weight", lambda w: w * 1.1)),
        program=bundle,
    )
    cases = run.diff().cases
    assert list(zip(cases.case, cases.status, strict=True)) == [(2, "fail"), (1, "fail"), (0, "pass")]
    assert run.diff().table.module[cases.worst_row[0]] == "first"
    assert set(run.diff(atol=1).cases.status) == {"pass"}


def test_expected_outputs_of_another_model_keep_a_healthy_run_from_matching(traced, tmp_path):
    twins = subject("twins")
    bundle = bundled(tmp_path, twins, [(twins.inputs, (twins.model(*twins.inputs) + 1,))])
    diff = load_bare(traced("twins"), program=bundle).diff()
    assert diff.verdict == "inconclusive"
    assert "and so does the recorded graph" in diff.summary


def save_each(folder, suffix, save, tensors):
    for number, tensor in enumerate(tensors):
        save(folder / f"input_{number}{suffix}", tensor)


FOUND = {
    "npy": lambda folder, both: save_each(folder, ".npy", lambda path, t: np.save(path, t.numpy()), both),
    "pt": lambda folder, both: save_each(folder, ".pt", lambda path, t: torch.save(t, path), both),
    "raw": lambda folder, both: save_each(folder, ".bin", lambda path, t: t.numpy().tofile(path), both),
    "extra key": lambda folder, both: torch.save(
        {"labels": torch.ones(3), "x": both[0], "positions": both[1]}, folder / "inputs.pt"
    ),
    "list of runs": lambda folder, both: torch.save([(-both[0], both[1]), both], folder / "inputs.pt"),
}


@pytest.mark.parametrize("form", FOUND)
def test_files_that_look_like_inputs_are_used(prompt, tmp_path, form):
    FOUND[form](tmp_path, prompt[1])
    diff = inspector.load(prompt[0], tmp_path).diff()
    assert (diff.verdict, diff.notes) == ("match", [])


def test_a_file_that_looks_like_inputs_and_does_not_fit_is_pointed_out(traced, tmp_path):
    np.save(tmp_path / "input.npy", np.zeros((2, 8)))
    (note,) = inspector.load(traced("twins"), tmp_path).diff().notes
    assert "input.npy looks like inputs, and is not used: input x is float64[2, 8]" in note
