import csv
import json
import shutil
import subprocess
import sys

import pytest

import inspector
from tests.support.editing import edited_record
from tests.support.lowering import subject

ROW_FIELDS = {
    *("method", "run", "instruction", "output", "debug_handles", "edge_nodes", "aten_nodes", "op", "module"),
    *(
        "source",
        "backend",
        "pairing",
        "max_abs",
        "rel_l2",
        "cosine",
        "sqnr_db",
        "own_rel_l2",
        "suspects",
        "nonfinite",
    ),
}


def strict(path):
    return json.loads(path.read_text(), parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_the_demo_finds_its_fault_and_writes_a_report(demo):
    folder, result = demo
    assert result.exit_code == 0
    assert "Planted fault: in the program that ran, blocks.1.up.weight" in result.stdout
    assert "DIVERGED  1 culprit" in result.stdout
    assert "> hidden = self.up(self.mlp_norm(x))" in result.stdout
    assert "1.01 times the reference" in result.stdout
    assert (folder / "report.html").stat().st_size > 100_000


def test_diverged_exits_with_1_and_writes_every_format(demo_folder, command, tmp_path):
    paths = {name: tmp_path / "new folder" / f"diff.{name}" for name in ("json", "csv", "markdown")}
    result = command(
        "diff", demo_folder, *(each for name, path in paths.items() for each in (f"--{name}", path))
    )
    document = strict(paths["json"])
    assert (result.exit_code, document["format_version"], document["verdict"]) == (1, 1, "diverged")
    (culprit,) = document["culprits"]
    assert set(culprit) >= ROW_FIELDS
    assert (culprit["module"], culprit["op"], culprit["backend"]) == (
        "blocks.1.up",
        "aten.linear",
        "portable",
    )
    assert culprit["own_rel_l2"] == pytest.approx(0.01, rel=1e-3)
    assert document["rows"][0]["sqnr_db"] is None
    assert len(list(csv.DictReader(paths["csv"].open(newline="")))) == len(document["rows"])
    assert "- blocks.1.up   aten.linear " in paths["markdown"].read_text()


def test_a_tolerance_turns_it_to_0(demo_folder, command):
    assert command("diff", demo_folder, "--tolerance", "blocks.*.up=0.02").exit_code == 0


def test_inconclusive_exits_with_2_and_still_writes_json(traced, command, tmp_path):
    (tmp_path / "half.bin").write_bytes((traced("block") / "run.bin").read_bytes()[:9000])
    result = command(
        "diff", traced("block"), "--debug-buffer", tmp_path / "half.bin", "--json", tmp_path / "out.json"
    )
    assert (result.exit_code, strict(tmp_path / "out.json")["verdict"]) == (2, "inconclusive")
    assert result.output.count("half.bin is cut off") == 1


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("model.etrecord", lambda path: path.unlink(), "There is no ETRecord"),
        ("run.etdp", lambda path: path.unlink(), "There is no ETDump"),
        ("run.bin", lambda path: path.unlink(), "debug buffer of"),
        *(
            (name, lambda path: path.write_bytes(b""), f"{name} is empty")
            for name in ("model.etrecord", "run.etdp", "run.bin", "model.pte")
        ),
        *(
            (name, cut, f"{name} is cut off")
            for name in ("model.etrecord", "run.etdp", "run.bin", "model.pte")
        ),
        ("run.bin", lambda path: path.write_bytes(bytes(path.stat().st_size)), "holds only zeros"),
        ("run.etdp", lambda path: path.write_text("adb: no such file\n"), "run.etdp is not an ETDump"),
    ],
)
def test_a_spoiled_file_exits_with_2_and_its_cause(traced, command, tmp_path, name, spoil, cause):
    folder = shutil.copytree(traced("block"), tmp_path / "run")
    spoil(folder / name)
    result = command("diff", folder)
    assert result.exit_code == 2
    assert cause in result.output


@pytest.mark.parametrize(
    ("flag", "name", "cause"),
    [
        ("--record", "run.etdp", "is not an ETRecord: it is an ETDump"),
        ("--dump", "run.bin", "is not an ETDump"),
        ("--debug-buffer", "run.etdp", "is not a debug buffer"),
        ("--program", "model.etrecord", "is not a program"),
        ("--record", "absent", "absent does not exist"),
    ],
)
def test_a_swapped_file_exits_with_2_and_its_cause(traced, command, flag, name, cause):
    result = command("diff", traced("block"), flag, traced("block") / name)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    "recorded", [("block", "portable"), ("twins", "xnnpack"), ("convnet", "portable"), ("cache", "portable")]
)
@pytest.mark.parametrize("ran", [("block", "xnnpack"), ("twins", "portable"), ("dynamic", "portable")])
def test_a_dump_of_another_model_is_refused(traced, command, recorded, ran):
    result = command(
        "diff", traced(*recorded) / "model.etrecord", traced(*ran) / "run.etdp", traced(*ran) / "run.bin"
    )
    assert result.exit_code == 2
    assert "run.etdp does not belong to" in result.stderr


@pytest.mark.parametrize(("flag", "name"), [("--debug-buffer", "run.bin"), ("--program", "model.pte")])
@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
def test_a_buffer_or_program_of_another_model_is_refused(traced, command, flag, name, backend):
    result = command("diff", traced("twins", backend), flag, traced("block") / name)
    assert result.exit_code == 2
    assert "does not belong to" in result.stderr


def test_the_corrupt_dump_of_half_precision_is_named(samples, command):
    result = command("diff", samples / "half_precision")
    assert result.exit_code == 2
    assert "float16 or bfloat16" in result.stderr


def test_text_from_a_file_stays_text(command, tmp_path):
    name = "=1+1|\x1b[31m<b>"

    def rename(document):
        for node in document["graph_module"]["graph"]["nodes"]:
            node["metadata"]["nn_module_stack"] = f"L__self__{name},{name},Net"

    twins = subject("twins")
    folder = twins.write(tmp_path, program=twins.with_weight("first.weight", lambda each: each * 2))
    (folder / "model.etrecord").write_bytes(
        edited_record(twins.lowered.record, {"edge_dialect_exported_program/forward": rename})
    )
    result = command("diff", folder, "--csv", tmp_path / "out.csv", "--markdown", tmp_path / "out.md")
    assert "=1+1|\\x1b[31m<b>" in result.stdout
    assert next(csv.DictReader((tmp_path / "out.csv").open()))["module"].startswith("'=1+1")
    assert r"=1+1\|\\x1b\[31m\<b\>" in (tmp_path / "out.md").read_text()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["info", "FILES"], ["nodes", "FILES"], ["profile", "FILES"]]
)
def test_light_commands_import_no_heavy_library(demo_folder, arguments):
    arguments = [str(demo_folder) if each == "FILES" else each for each in arguments]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "inspector", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "executorch", "pandas", "plotly"}


def test_assert_matches_names_the_culprit(demo_folder, traced):
    assert inspector.testing.assert_matches(traced("twins")).checked == 10
    with pytest.raises(AssertionError, match=r"blocks\.1\.up +aten\.linear"):
        inspector.testing.assert_matches(demo_folder)
    assert inspector.testing.assert_matches(inspector.load(demo_folder), tolerance=0.02).verdict == "match"


def test_info_says_what_one_more_file_would_add(traced, command):
    output = command("info", traced("twins", "xnnpack") / "model.etrecord").stdout
    assert "on XnnpackBackend" in output
    assert "A dump from the device would add" in output
