"""What a capture's folder holds beside its runs, and what is left of one that fails."""

import dataclasses

import pytest
import torch
from torch import nn

import inspector
from inspector.api.load import files_of
from inspector.capturing.folder import write_capture
from inspector.findings import Cause, FilePath, Phase, Quoted, Value, remark, warning
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.stored_findings import read_findings, stored_findings
from tests.support.lowering import lower_model
from tests.support.tracing import trace

GOOD, BAD = (torch.tensor([1]),), (torch.tensor([9]),)
REPAIR = (
    warning(
        "stage_failed",
        Cause.EXPORT,
        stage=(Value(0.5), FilePath("a")),
        reason=remark("quoted", text=Quoted("b")),
    )
    .at(Phase.EXPORT, "model.py:3")
    .with_remedy("remedy_worked", lines=("model.eval()",), tried=1)
)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4, 3)

    def forward(self, index):
        return self.table(index + 1)


class Cache(nn.Module):
    """Advances its own position, and is full after two runs."""

    def __init__(self):
        super().__init__()
        self.register_buffer("position", torch.zeros(1, dtype=torch.long))
        self.table = nn.Embedding(3, 3)

    def forward(self, x):
        return self.table(self.position.add_(1)) + x


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    subject = lower_model(Lookup(), GOOD)
    return subject, subject.write(tmp_path_factory.mktemp("lookup"))


def test_a_run_that_fails_keeps_its_files_until_one_succeeds(lookup, tmp_path):
    for _ in range(2):
        with pytest.raises(inspector.InspectorError, match="its log are in") as caught:
            inspector.capture(lookup[1], [GOOD, BAD, GOOD], out=tmp_path)
        assert f"{tmp_path}." in str(caught.value)
    assert "aten::embedding" in (tmp_path / "run.log").read_text()
    files = files_of(tmp_path)
    assert files.dump.runs[0].completed and len(files.dump.runs) == 2
    assert files.was_captured(files.dump) and files.debug_buffer is not None
    inspector.capture(lookup[1], GOOD, out=tmp_path)
    assert not (tmp_path / "run.log").exists()


def test_a_run_that_fails_leaves_an_earlier_capture_whole(lookup, tmp_path):
    out = lookup[0].write(tmp_path / "run")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(inspector.InspectorError, match=r"is unchanged\..*run-failed"):
        inspector.capture(out, BAD, out=out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert (tmp_path / "run-failed" / "run.log").exists()


def test_the_folder_says_where_it_ran_and_that_its_timings_are_warm(lookup, capsys):
    files = files_of(inspector.capture(lookup[1], GOOD))
    assert (files.captured.ran_on.device, files.captured.ran_on.warmup) == ("host", 1)
    assert len(files.timing_dumps[0].runs) == 10 and not files.captured.awaits_dump
    assert files.captured.notes == [] and "warm-up" not in capsys.readouterr().err


def test_timings_that_could_not_be_warmed_up_say_so(capsys):
    files = files_of(inspector.capture(Cache(), (torch.ones(3),)))
    assert len(files.timing_dumps[0].runs) == 1 and "without a warm-up" in capsys.readouterr().err
    assert [note.code for note in files.captured.notes] == ["timings_are_cold"]


def test_a_folder_for_a_device_awaits_its_dump(lookup):
    assert files_of(inspector.capture(lookup[1], GOOD, run=False)).captured.awaits_dump


def test_repairs_are_read_back_as_they_were(lookup, tmp_path):
    lowered, runs = dataclasses.replace(lookup[0].lowered, repairs=(REPAIR,)), [CapturedRun("forward", GOOD)]
    write_capture(tmp_path, lowered, runs, trace(lowered.program, runs))
    assert files_of(tmp_path).captured.repairs == (REPAIR,)
    assert files_of(inspector.capture(tmp_path, GOOD, timing_runs=0)).captured.repairs == (REPAIR,)


@pytest.mark.parametrize(
    "damage",
    [
        {"code": "from_a_newer_release"},
        {"code": []},
        {"data": {}},
        {"data": 3},
        {"remedy": "unknown"},
        {"cause": "x"},
    ],
)
def test_a_stored_finding_that_cannot_be_worded_is_left_out(damage):
    (whole,) = stored_findings([REPAIR])
    assert read_findings([whole | damage, None, whole]) == (REPAIR,)
