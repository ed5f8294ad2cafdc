"""A log from the real runtime, in the forms in which it reaches users."""

import json
import re
import subprocess
import sys

import pytest
import torch
from torch import nn

import inspector
from inspector.device.errors import RunError
from inspector.device.failures.codes import CODES
from inspector.device.failures.explain import findings_in_log
from inspector.device.failures.known import KNOWN
from inspector.device.failures.needs import _wheel_folders
from inspector.device.host import Host
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.files import Files
from inspector.views.wording import Wording
from tests.support import failing_models as models
from tests.support.failing_models import line

X, TOKENS = torch.rand(8, 8), torch.tensor([1, 2])


def log_of(folder, *inputs):
    with DeviceSession(Host(), folder / "model.pte") as session, pytest.raises(RunError) as raised:
        session.run([CapturedRun("forward", inputs)], keep_layout=True)
    return raised.value.log


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookup")
    inspector.capture(models.Positions(), (TOKENS,), out=folder, run=False)
    return folder, log_of(folder, TOKENS * 6)


FORMS = {
    "plain": lambda lines: "\n".join(lines).encode(),
    "logcat": lambda lines: "".join(
        f"06-01 12:00:01.123  812  812 E ExecuTorch: {each.partition('] ')[2]}\n"
        "06-01 12:00:01.124  99  99 I wifi: scan\n"
        for each in lines
        if each.startswith("[")
    ).encode(),
    "serial": lambda lines: (
        b"\0\xff" + "".join(f"\x1b[31m[12:00:01] {each}\x1b[0m\r\n" for each in lines).encode()
    ),
    "powershell": lambda lines: "\r\n".join(lines).encode("utf-16"),
    "long": lambda lines: ("a frame was drawn\n" * 50_000 + "\n".join(lines * 500)).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_log_gives_the_line_the_index_and_the_input(lookup, form):
    folder, log = lookup
    check = inspector.load(folder, FORMS[form](log.splitlines())).explain()
    (found,) = check.to_dict()["findings"]
    assert (check.verdict, found["cause"], found["source"], found["names"]) == (
        "blocked",
        "input",
        line("lookup"),
        ["tokens"],
    )
    assert "index 13" in found["text"] and "float32[9, 8], int64[2]" in found["text"]
    assert "13" not in check.to_dict(tensors=False)["findings"][0]["text"]


@pytest.mark.parametrize(("name", "has_line"), [("model.etrecord", True), ("model.pte", False)])
def test_one_file_tells_what_it_can(lookup, name, has_line):
    folder, log = lookup
    found = inspector.load(folder / name, log.encode()).explain().findings
    assert (found.source[0] == line("lookup"), "record_would_tell" not in list(found.code)) == (
        has_line,
        has_line,
    )
    assert "int64[2]" in found.text[0]


def test_the_log_of_another_program_gets_no_line(lookup):
    log = b"KernelCall failed at instruction 0:1 in operator aten::convolution.out: 0x12"
    found = inspector.load(lookup[0], log).explain().findings
    assert found.source.isna().all() and "log_of_other_program" in list(found.code)


@pytest.mark.parametrize(
    ("given", "words"),
    [(torch.tensor([1, 2, 3]), "the shape [3]"), (TOKENS.int(), "int32"), (TOKENS[None], "rank 2")],
)
def test_an_input_that_does_not_fit_is_named(lookup, given, words):
    (text,) = inspector.load(lookup[0], log_of(lookup[0], given).encode()).explain().findings.text
    assert f"given {words} for 'tokens'" in text and "int64[2]" in text


def test_a_missing_data_file(tmp_path, command):
    from executorch.exir import ExecutorchBackendConfig

    config = ExecutorchBackendConfig(external_constants=True)
    inspector.capture(nn.Linear(8, 8), (X,), backend_config=config, out=tmp_path, run=False)
    assert inspector.check(tmp_path / "model.pte", (X,)).verdict == "ready"
    next(tmp_path.glob("*.ptd")).unlink()
    assert ".ptd" in command("info", tmp_path).output
    for check in (
        inspector.check(tmp_path / "model.pte"),
        inspector.load(tmp_path, log_of(tmp_path, X).encode()).explain(),
    ):
        assert check.findings[["code", "cause"]].to_numpy().tolist() == [["weights_missing", "files"]]


def test_a_backend_that_is_not_registered(tmp_path):
    inspector.capture(nn.Linear(8, 8), (X,), partitioner="xnnpack", out=tmp_path, run=False)
    kernels = inspector.load(tmp_path).kernels
    assert kernels[["name", "library"]].to_numpy().tolist() == [["XnnpackBackend", "xnnpack_backend"]]
    program = tmp_path / "model.pte"
    program.write_bytes(program.read_bytes().replace(b"XnnpackBackend", b"UnknownBackend"))
    log = log_of(tmp_path, X).replace("UnknownBackend", "XnnpackBackend")
    (found,) = inspector.load(log.encode()).explain().to_dict()["findings"]
    assert (
        found["cause"] == "build"
        and "xnnpack_backend" in found["remedy"]
        and "whole-archive" in found["remedy"]
    )


def test_info_lists_what_a_program_needs(tmp_path, command):
    inspector.capture(models.OnlySorted(), (X,), out=tmp_path / "run", run=False)
    command("info", tmp_path / "run", "--json", tmp_path / "info.json")
    document = json.loads((tmp_path / "info.json").read_text())
    libraries = {each["name"]: each["library"] for each in document["kernels"]}
    assert (libraries["aten::sort.values"], libraries["aten::select_copy.int_out"]) == (
        None,
        "portable_ops_lib",
    )
    assert document["signatures"][0]["inputs"] == [{"name": "x", "type": "float32[8, 8]"}]
    assert {each["source"] for each in document["findings"]} == {line("only sorted")}


def test_the_failure_is_the_headline_of_a_failed_runs_diff(tmp_path):
    with pytest.raises(inspector.InspectorError) as raised:
        inspector.capture(models.Positions(), [(TOKENS,), (TOKENS * 6,)], out=tmp_path)
    assert raised.value.findings.code[0] == "index_out_of_range"
    diff = inspector.load(tmp_path).diff()
    assert "index 13" in repr(diff).splitlines()[1] and diff.findings.source[0] == line("lookup")


def test_the_runtimes_own_forms_are_taken_as_options(command, traced):
    folder = traced("block")
    assert (
        command("nodes", folder, "--instruction", "0:3").output
        == command("nodes", folder, "--instruction", 3).output
    )


def test_the_inputs_of_a_capture_can_be_named(command, tmp_path):
    inspector.capture(nn.ReLU(), (X,), out=tmp_path, timing_runs=0)
    files = [tmp_path / name for name in ("model.etrecord", "run.etdp", "run.bin")]
    assert command("diff", *files, "--inputs", tmp_path / "inputs.pt").exit_code == 0


MESSAGES = {
    "Input 0 of method 'forward' has rank 2, but the method expects rank 1": "input_misfit",
    "KernelCall failed at instruction 0:36: 0x12": "kernel_refused",
    "CALL_DELEGATE execute failed at instruction 0: 0x1": "delegate_failed",
    "Init failed for backend VulkanBackend: 0x1": "delegate_not_initialized",
    "Missing operator: [3] aten::add.out": "kernel_not_linked",
    "kernel 'aten::linear.out' not found.": "kernel_not_linked",
    "Missing operator: [0] aten::sort.values": "no_kernel",
    "Backend CoreMLBackend is not registered.": "backend_not_linked",
    "Backend CoreMLBackend is not available.": "backend_unavailable",
    "external_data_map is null": "weights_not_loaded",
    "Error resizing tensor at input 0": "input_misfit",
    "Input 0 has unexpected scalar type: expected Float but was Double.": "input_misfit",
    "Input 0 of method 'forward' has dtype Double but the method expects Float": "input_misfit",
    "Invalid number of inputs provided. Expected 2, but got 1": "input_count",
    "No method named 'encode' in program": "no_such_method",
    "Program identifier 'html' != expected 'ET12'": "not_a_program",
    "Expected file size from extended header is 90, actual file size from data loader is 8": (
        "program_cut_off"
    ),
    "Kernel registration failed with error 22, Re-registering aten::add.out, from x": "kernel_linked_twice",
    "Operator torch._ops.aten.cummax.default is not Aten Canonical.": "not_core",
    "Operator torch._ops.aten._native_batch_norm_legit_functional.default is not in Core ATen": (
        "exported_in_training"
    ),
    "Missing out variants: {'quantized_decomposed::quantize_per_tensor'}": "quantized_not_imported",
    "RuntimeError: Missing out variants: {'my::op'}": "no_out_variant",
    "Could not guard on data-dependent expression Eq(u0, 1)": "depends_on_values",
    "UserError: Constraints violated (batch)! For more": "size_not_dynamic",
    "0x12": "error_code",
    "18": "error_code",
    "Failed to load method forward, error: 0x:14": "error_code",
    "Error Domain=org.pytorch.executorch.error Code=32": "error_code",
    "bluetooth: connection failed with error 0x12": None,
    "ExecuTorch: loaded model.pte in 18 ms, status 0": None,
}


@pytest.mark.parametrize(("message", "code"), MESSAGES.items())
def test_each_known_message(message, code):
    found = findings_in_log(message, Files())
    assert (found[0].code if found else None) == code
    assert all(map(Wording().sentence, found))
    assert all(findings_in_log(" " * shift + message, Files()) == found for shift in range(8))


def test_every_entry_and_every_code_is_covered():
    assert all(
        any(each.anchor in text and re.search(each.pattern, text) for text in MESSAGES) for each in KNOWN
    )
    header = (_wheel_folders()[0] / "include/executorch/runtime/core/error.h").read_text()
    declared = {int(code, 16): name for name, code in re.findall(r"(\w+) = (0x\w+),", header)}
    assert {code: each[0] for code, each in CODES.items()}.items() <= declared.items()


def test_a_pasted_log_needs_no_torch(lookup):
    script = "import sys; sys.modules['torch'] = None; from inspector.cli.main import main; main()"

    def explain(text):
        arguments = [sys.executable, "-c", script, "explain", lookup[0], "-"]
        return subprocess.run(arguments, input=text, text=True, capture_output=True)

    known, unknown = explain(lookup[1]), explain("all is well")
    assert known.returncode == 1 and line("lookup") in known.stdout
    assert unknown.returncode == 2 and "no failure that etinspect knows" in unknown.stdout
