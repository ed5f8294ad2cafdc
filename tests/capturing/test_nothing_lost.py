"""Writing again never loses the earlier files, and no name is ignored."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import inspector
from inspector.demo.own_files import check_demo_folder
from inspector.device import host
from inspector.storage.own_folder import OwnFolder
from tests.support.faulty_passes import WrongActivation
from tests.support.tracing import InProcess

DOCUMENT = {"format": "etinspect.test"}


def contents_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("step", "calls"), [("write_bytes", 3), ("replace", 6)])
def test_a_write_that_fails_at_any_point_leaves_the_earlier_files(tmp_path, monkeypatch, step, calls):
    folder, real = OwnFolder(tmp_path, "listing.json", "a test"), getattr(Path, step)
    folder.write({"a": b"old", "inner/b": b"old"}, DOCUMENT)
    before = contents_of(tmp_path)
    for failing in range(calls):

        def fail_once(path, argument, count=iter(range(99)), failing=failing):  # noqa: B008
            if next(count) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, argument)

        monkeypatch.setattr(Path, step, fail_once)
        with pytest.raises(inspector.InspectorError, match="No space left"):
            folder.write({"a": b"new", "c": b"new"}, DOCUMENT)
        assert contents_of(tmp_path) == before


@pytest.mark.parametrize("times", [1, 2])
def test_ctrl_c_just_after_any_move_loses_no_earlier_file(tmp_path, monkeypatch, times):
    """A second one comes while the moves are undone."""
    real = Path.replace
    for first in range(6):
        folder = OwnFolder(tmp_path / str(first), "listing.json", "a test")
        folder.write({"a": b"old a", "inner/b": b"old b"}, DOCUMENT)
        before = contents_of(folder.path)

        def interrupt(path, target, count=iter(range(99)), first=first):  # noqa: B008
            real(path, target)
            if first <= next(count) < first + times:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", interrupt)
            folder.write({"a": b"new", "c": b"new"}, DOCUMENT)
        assert contents_of(folder.path) == before


def test_writers_of_one_folder_each_get_their_own_files_and_leave_one_whole_set(tmp_path):
    def write(content):
        sources = OwnFolder(tmp_path, "listing.json", "a test").write(dict.fromkeys("abc", content), DOCUMENT)
        return {bytes(each.data) for each in sources[1:]}

    contents = [str(number).encode() for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, contents)) == [{each} for each in contents]
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


@pytest.mark.parametrize(("name", "flags"), [("report.html", []), ("tokenizer.json", ["--language"])])
def test_the_demo_leaves_the_user_s_file_of_the_same_name(command, tmp_path, name, flags):
    (tmp_path / name).write_text("mine")
    result = command("demo", "--out", tmp_path, *flags)
    assert result.exit_code == 2 and "would be lost" in result.stderr
    assert contents_of(tmp_path) == {tmp_path / name: b"mine"}


def test_the_demo_may_replace_its_own_files(demo_folder):
    check_demo_folder(demo_folder, language=True)
    assert (demo_folder / "report.html").exists()


@pytest.mark.parametrize("name", ["run.bin", "run.etdp", "model.pte", "model.etrecord", "inputs.pt"])
def test_an_output_never_replaces_an_input(command, demo_folder, tmp_path, name):
    folder = shutil.copytree(demo_folder, tmp_path / "run")
    (link := tmp_path / "link").symlink_to(folder / name)
    before = contents_of(folder)
    result = command("profile", folder, "--json", link)
    assert result.exit_code == 2 and "would be lost" in result.stderr
    with pytest.raises(inspector.InspectorError, match="would be lost"):
        inspector.load(folder).profile().report(folder / name)
    assert contents_of(folder) == before


def test_an_output_never_replaces_a_log_or_a_tokenizer(command, demo_folder, tmp_path):
    folder = shutil.copytree(demo_folder, tmp_path / "run")
    (folder / "tokenizer.json").write_text("{}")
    (log := tmp_path / "device.txt").write_text("KernelCall failed at instruction 0:3: 0x12\n")
    before = contents_of(tmp_path)
    results = (
        command("explain", log, "--json", log),
        command("info", folder, "--json", folder / "tokenizer.json"),
    )
    assert all(each.exit_code == 2 and "would be lost" in each.stderr for each in results)
    assert contents_of(tmp_path) == before


def test_an_earlier_output_among_the_inputs_is_replaced(command, demo_folder, tmp_path):
    folder = shutil.copytree(demo_folder, tmp_path / "run")
    assert [command("profile", folder, "--json", folder / "a.json").exit_code for _ in range(2)] == [0, 0]


def test_a_search_that_finds_nothing_keeps_the_earlier_reproduction(tmp_path):
    model, x = nn.Sequential(nn.Sigmoid()), torch.ones(2)
    inspector.minimize(model, x, transform_passes=[WrongActivation(["0"])], out=tmp_path)
    before = contents_of(tmp_path)
    assert "was kept" in inspector.minimize(model, x, out=tmp_path).notes[0]
    assert contents_of(tmp_path) == before


def test_keep_off_refuses_a_name_that_matches_nothing():
    from executorch.exir import to_edge

    model, x = nn.Linear(2, 2), torch.ones(1, 2)
    with pytest.raises(inspector.InspectorError, match=r"'linaer', and the model has no.*such as linear"):
        inspector.capture(model, x, partitioner=inspector.keep_off("xnnpack", ["linear", "linaer"]))
    with pytest.warns(UserWarning, match="'linaer', and this method has no"):
        to_edge(torch.export.export(model, (x,))).to_backend(
            inspector.keep_off("xnnpack", ["linear", "linaer"])
        )


def test_a_runtime_that_writes_no_dump_is_said_to_have_no_tracer(monkeypatch):
    silent = SimpleNamespace(load_method=lambda name: None, write_etdump_result_to_file=lambda *paths: None)
    monkeypatch.setattr(host, "_load", lambda *arguments, **options: silent)
    with pytest.raises(inspector.InspectorError, match=r"no event tracer.*Windows"):
        InProcess().time(None, [])
