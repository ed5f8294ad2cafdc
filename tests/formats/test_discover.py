"""Files as people bring them."""

import gzip
import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.exir import to_edge_transform_and_lower

import inspector
from inspector.formats import archive

NAMES = ("model.etrecord", "model.pte", "run.etdp", "run.bin", "inputs.pt")


@pytest.fixture
def folder(traced, tmp_path):
    return shutil.copytree(traced("twins", "xnnpack"), tmp_path / "résumé of a run")


def roles(run):
    return {role: os.path.basename(name) for name, role in run.files.items()}  # noqa: PTH119


def test_files_are_known_by_content_among_others(folder):
    for name, other in zip(NAMES, ("A.DAT", "b", "c c.TXT", "é.raw", "E"), strict=True):
        (folder / name).rename(folder / other)
    (folder / "notes.txt").write_text("ran on the blue phone\n" * 500)
    (folder / "photo.png").write_bytes(b"\x89PNG\r\n" + os.urandom(9000))
    (folder / "weights.raw").write_bytes(torch.arange(9000.0).numpy().tobytes())
    (folder / "nothing").touch()
    run = inspector.load(folder)
    assert roles(run) == {
        "record": "A.DAT",
        "program": "b",
        "dump": "c c.TXT",
        "debug buffer": "é.raw",
        "inputs": "E",
    }
    assert run.diff().verdict == "match"


@pytest.mark.parametrize("packing", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_of_a_run_opens_and_writes_nothing(folder, tmp_path, monkeypatch, packing):
    monkeypatch.chdir(folder)
    with zipfile.ZipFile(tmp_path / "run.zip", "w", packing) as zipped:
        for name in NAMES:
            zipped.write(folder / name, f"run/{name}")
        zipped.writestr("../escaped.txt", "outside")
        zipped.writestr("__MACOSX/run/._run.etdp", b"\0\5\26\7")
    before = sorted(tmp_path.rglob("*"))
    assert inspector.load(tmp_path / "run.zip").diff().verdict == "match"
    assert sorted(tmp_path.rglob("*")) == before


def test_a_zip_that_expands_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "FREE_EXPANSION", 2**20)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("run.bin", bytes(2**24))
    with pytest.raises(inspector.InspectorError, match="would unpack to 16,777,216 bytes"):
        inspector.load(content)


def test_a_read_only_folder_is_left_as_it_is(folder):
    stamps = {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())}
    folder.chmod(0o555)
    try:
        assert inspector.load(folder).diff().verdict == "match"
    finally:
        folder.chmod(0o755)
    assert {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())} == stamps


@pytest.mark.parametrize("name", ["model.etrecord", "model.pte", "run.etdp", "run.bin"])
def test_two_candidates_are_both_named_and_an_option_settles_it(folder, command, name):
    shutil.copy(folder / name, folder / f"other {name}")
    result = command("diff", folder)
    assert result.exit_code == 2
    assert f"/{name}" in result.stderr
    assert f"other {name}" in result.stderr
    flag = {
        "model.etrecord": "--record",
        "model.pte": "--program",
        "run.etdp": "--dump",
        "run.bin": "--debug-buffer",
    }[name]
    assert flag in result.stderr
    assert command("diff", folder, flag, folder / name).exit_code == 0


def test_an_unrelated_binary_does_not_stand_in_for_a_missing_buffer(folder):
    (folder / "run.bin").unlink()
    (folder / "input.bin").write_bytes(torch.arange(1.0, 9000.0).numpy().tobytes())
    with pytest.raises(inspector.InspectorError, match=r"debug buffer of .* is missing"):
        inspector.load(folder).diff()


def test_executorch_objects_load_directly(tmp_path):
    from inspector.formats.captured_runs import CapturedRun
    from tests.support.tracing import trace

    model, x = torch.nn.Linear(3, 2).requires_grad_(False), torch.randn(1, 3)
    exported = torch.export.export(model, (torch.zeros(1, 3),))
    manager = to_edge_transform_and_lower(exported, generate_etrecord=True).to_executorch()
    bundle = BundledProgram(manager, [MethodTestSuite("forward", [MethodTestCase((x,), (model(x),))])])
    assert list(inspector.load(manager.get_etrecord()).nodes.op) == ["aten.linear"] * 2
    assert sorted(inspector.load(manager).files.values()) == ["program", "record"]
    traced = trace(manager.buffer, [CapturedRun("forward", (x,))])
    diff = inspector.load(program=bundle, dump=traced.dump, debug_buffer=traced.debug_buffer).diff()
    assert (diff.verdict, list(diff.cases.status)) == ("match", ["pass"])


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_a_tar_of_a_run_opens_by_name_and_in_a_folder(folder, tmp_path, kind):
    packed = Path(shutil.make_archive(tmp_path / "sent" / "run", kind, folder))
    assert inspector.load(packed).diff().verdict == inspector.load(packed.parent).diff().verdict == "match"
    with pytest.raises(inspector.InspectorError, match="cut off or damaged"):
        inspector.load(packed.read_bytes()[:4000])


def test_files_that_are_compressed_one_by_one(folder, monkeypatch):
    for name in NAMES:
        (folder / f"{name}.gz").write_bytes(gzip.compress((folder / name).read_bytes()))
    assert roles(inspector.load(folder))["dump"] == "run.etdp"
    for name in NAMES:
        (folder / name).unlink()
    assert inspector.load(folder).diff().verdict == "match"
    assert inspector.load(folder, debug_buffer=folder / "run.bin.gz").diff().verdict == "match"
    monkeypatch.setattr(archive, "FREE_EXPANSION", 2**20)
    with pytest.raises(inspector.InspectorError, match="past the limit"):
        inspector.load(gzip.compress(bytes(2**24)))


def test_a_named_file_that_is_not_used_is_pointed_out(folder):
    (folder / "notes.txt").write_text("在蓝色的手机上运行。\n" * 50, "utf-8")
    (folder / "other.dat").write_bytes(bytes(range(40)))
    assert inspector.load(folder).diff().notes == []
    notes = inspector.load(*folder.iterdir()).diff().notes
    assert sorted(Path(note.partition(" is not used")[0]).name for note in notes) == [
        "notes.txt",
        "other.dat",
    ]
