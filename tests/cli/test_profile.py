import csv
import json
import subprocess
import sys

import pytest

from tests.support.dump_writer import kernel_run, serial_lines, write_dump
from tests.support.timed_runs import RUNS, timed

ROW_FIELDS = {
    "method",
    "instruction",
    "name",
    "debug_handles",
    "module",
    "count",
    "mean",
    "p50",
    "p90",
    "min",
    "max",
}


@pytest.fixture
def dump_of(tmp_path):
    def write(name, median, runs=10, **options):
        path = tmp_path / name
        path.write_bytes(write_dump([kernel_run([median + run, 50], **options) for run in range(runs)]))
        return path

    return write


def test_every_output_file(command, tmp_path):
    outputs = [part for kind in ("json", "csv", "html", "trace") for part in (f"--{kind}", tmp_path / kind)]
    result = command("profile", timed("convnet", "xnnpack"), "--warmup", 2, "--errors", *outputs)
    assert result.exit_code == 0
    for text in (
        "Where the bytes are",
        "Not delegated",
        "aten.erf",
        "Time and error",
    ):
        assert text in result.stdout
    assert "inferred" not in result.stderr
    document = json.loads((tmp_path / "json").read_text())
    assert (document["format_version"], document["runs"], document["unit"]) == (1, RUNS - 2, "ns")
    assert all(set(row) >= ROW_FIELDS for row in document["rows"])
    assert max(row["own_rel_l2"] or 0 for row in document["errors"]) < 1e-5
    rows = list(csv.DictReader((tmp_path / "csv").read_text().splitlines()))
    assert [float(row["mean"]) for row in rows] == [row["mean"] for row in document["rows"]]
    assert json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert (tmp_path / "html").stat().st_size > 100_000


def test_profiling_imports_nothing_heavy(tmp_path):
    script = (
        "import sys; from inspector.cli.main import etinspect;"
        "etinspect(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'pandas', 'plotly', 'executorch'} & set(sys.modules)"
    )
    arguments = [
        "profile",
        timed("convnet", "xnnpack"),
        "--against",
        timed("convnet"),
        "--json",
        tmp_path / "out",
    ]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)


def test_a_serial_log_with_a_clock_rate(command, tmp_path):
    lines = serial_lines(write_dump([kernel_run([3996])])) * 2
    (tmp_path / "uart.log").write_bytes("".join(f"[10:00:01] {line}\r\n" for line in lines).encode())
    assert "takes 4,000 cycles" in command("profile", tmp_path).stdout
    assert "takes 10.0 us" in command("profile", tmp_path, "--clock-hz", "400e6").stdout


@pytest.mark.parametrize(
    ("median", "runs", "status", "verdict"),
    [
        (4000, 10, 1, "SLOWER"),
        (1300, 10, 2, "INCONCLUSIVE"),
        (1080, 10, 0, "SAME"),
        (200, 10, 0, "FASTER"),
        (4000, 2, 2, "INCONCLUSIVE"),
    ],
)
def test_the_threshold_fails_a_job(command, dump_of, tmp_path, median, runs, status, verdict):
    arguments = [dump_of("new", median, runs), "--against", dump_of("old", 1000), dump_of("older", 1001)]
    result = command("profile", *arguments, "--fail-above", 10, "--json", tmp_path / "out")
    assert (result.exit_code, result.stdout.split()[0]) == (status, verdict)
    assert json.loads((tmp_path / "out").read_text())["comparison"]["methods"][0]["baseline_count"] == 20
    assert command("profile", *arguments).exit_code == 0


def test_a_baseline_from_another_device(command, dump_of):
    arguments = [dump_of("phone", 2050), "--against", dump_of("board", 1000), "--against-clock-hz", "500e6"]
    assert command("profile", *arguments).stdout.startswith("SAME")


def test_tensors_against_a_baseline(command):
    result = command("profile", timed("convnet"), "--against", timed("convnet"), "--tensors")
    assert "of which 0 differ" in result.stdout


def test_names_from_a_file_stay_text(command, dump_of, tmp_path):
    dump = dump_of("run", 10, names=["\x1b[2Jwipe", "x"])
    dump.write_bytes(dump.read_bytes().replace(b"native_call_x", b"=HYPERLINK(1)"))
    assert "\x1b" not in command("profile", dump, "--csv", tmp_path / "out.csv").output
    assert ",'=HYPERLINK" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fail-above", "0"], "needs --against"),
        (["--by", "module"], "Add the ETRecord"),
        (["--errors"], "no ETRecord"),
        (["--warmup", "10"], "leaves none"),
        (["--source-unit", "cycles", "--unit", "ms"], "--clock-hz"),
        (["--method", "forward"], "no run of 'forward'"),
    ],
)
def test_what_cannot_be_done_exits_2(command, dump_of, options, cause):
    result = command("profile", dump_of("run", 10), *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)
