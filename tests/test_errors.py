"""An error keeps its findings."""

import pickle

from inspector.cli.privacy import error_text
from inspector.device.errors import RunError
from inspector.errors import InspectorError
from inspector.findings import FINDING_COLUMNS, Cause, Phase, Quoted, fault


def test_a_plain_message_is_one_finding_and_stays_as_it_is():
    error = InspectorError("run.etdp is empty:\n  no {bytes}")
    assert str(error) == "run.etdp is empty:\n  no {bytes}"
    assert tuple(error.findings.columns) == FINDING_COLUMNS
    assert list(error.findings.text) == [str(error)]


def test_the_table_has_the_phase_and_the_line():
    failed = fault("step_failed", Cause.EXPORT, step="Export", text=Quoted("index 7"))
    error = InspectorError(failed.at(Phase.EXPORT, "net.py:3"), original="value 0.25")
    assert error.findings.loc[0, ["cause", "phase", "source"]].tolist() == ["export", "export", "net.py:3"]
    assert all(each in error_text(error, []) for each in ("index 7", "net.py:3", "0.25"))
    assert not any(each in error_text(error, ["--no-tensors"]) for each in ("index 7", "0.25"))
    assert "net.py" not in error_text(error, ["--no-source"])


def test_a_run_error_crosses_to_another_process_whole():
    error = pickle.loads(pickle.dumps(RunError("crash", "It crashed.", log="all of it")))
    assert (error.kind, error.log, str(error)) == ("crash", "all of it", "It crashed.")
    assert list(error.findings.phase) == ["run"]
