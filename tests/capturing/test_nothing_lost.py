"""Writing again never loses the earlier files, and no name is ignored."""

import errno
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import inspector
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
        InProcess().record(None, [])
