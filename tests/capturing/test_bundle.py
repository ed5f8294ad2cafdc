import json
import sys

import pytest
import torch
from torch import nn

import inspector
from inspector.device.choose import chosen_device
from inspector.device.errors import RunError
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun
from tests.support.lowering import subject


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2, 3))

    def add(self, x):
        self.total.add_(x)
        return (self.total * 2).T

    def read(self, x, *, scale):
        x.mul_(scale)
        return self.total + x


def test_a_bundle_of_two_methods_passes_and_is_read_back(tmp_path):
    x = torch.randn(3, 2, 3)
    inputs = {"read": [((x[2],), {"scale": torch.tensor(2.0)})], "add": [(x[0],), (x[1],)]}
    path = inspector.bundle(Counter(), inputs, out=tmp_path / "counter.bpte", folder=tmp_path / "cases")
    for given in (path, tmp_path / "cases"):
        rows = inspector.verify(given)[["method", "case", "status"]].values.tolist()
        assert rows == [["add", 0, "pass"], ["add", 1, "pass"], ["read", 0, "pass"]]
    torch.testing.assert_close(torch.load(tmp_path / "cases/add.output_ref_1.pt")[0], (x[0] + x[1]).T * 2)
    torch.save((torch.zeros(3, 2),), tmp_path / "cases/add.output_ref_1.pt")
    assert inspector.verify(tmp_path / "cases").status.tolist() == ["pass", "fail", "pass"]


def test_the_commands_take_an_exported_program(command, tmp_path):
    model, bundled = tmp_path / "model.pt2", tmp_path / "model.bpte"
    torch.export.save(torch.export.export(nn.Embedding(4, 2), (torch.tensor([1]),)), model)
    for index in (0, 3):
        torch.save(torch.tensor([index]), tmp_path / f"{index}.pt")
    runs = ("--inputs", tmp_path / "0.pt", "--inputs", tmp_path / "3.pt")
    assert command("bundle", model, *runs, "--out", bundled).exit_code == 0
    done = command("verify", bundled, "--json", tmp_path / "cases.json")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "MATCH  2 of 2 cases passed")
    assert len(json.loads((tmp_path / "cases.json").read_text())["cases"]) == 2
    assert command("verify", bundled, "--run", "false").exit_code == 2
    assert command("capture", model, *runs, "--out", tmp_path / "captured").exit_code == 0
    assert command("minimize", model, "--backend", "portable").exit_code == 0
    assert command("minimize", tmp_path / "captured").exit_code == 0
    for arguments in (
        ("capture", bundled, "--out", tmp_path / "no"),
        ("minimize", model, "--backend", "npu"),
        ("verify", tmp_path / "captured"),
    ):
        assert command(*arguments).exit_code == 2


def run_on(runner, timeout=60):
    twins = subject("twins")
    return DeviceSession(chosen_device(runner, timeout), twins.lowered.program).run(
        [CapturedRun("forward", twins.inputs)]
    )[0]


def test_a_command_gets_raw_inputs_and_returns_raw_outputs():
    (echoed,) = run_on("sh -c 'test -s {program} && cp {input_files} {outputs}/out-0.bin'")
    assert torch.equal(echoed, subject("twins").inputs[0])


@pytest.mark.slow
def test_a_command_that_runs_the_real_runtime_returns_a_dump(tmp_path):
    script = tmp_path / "device.py"
    script.write_text(
        "import sys, torch\n"
        "from executorch.runtime import Runtime\n"
        "path, inputs, outputs = sys.argv[1:]\n"
        "program = Runtime.get().load_program(path, enable_etdump=True, debug_buffer_size=10**5)\n"
        "program.load_method('forward').execute(torch.load(inputs + '/inputs.pt'))\n"
        "program.write_etdump_result_to_file(outputs + '/run.etdp', outputs + '/run.bin')\n"
    )
    twins = subject("twins")
    torch.testing.assert_close(run_on([sys.executable, script]), [twins.model(*twins.inputs)])


@pytest.mark.parametrize(
    ("script", "kind", "said"),
    [
        ("echo no device; exit 3", "run error", "no device"),
        ("kill -SEGV $$", "crash", "SIGSEGV"),
        ("sleep 60", "hang", "0.3 s"),
    ],
)
def test_a_command_s_failures_are_told_apart(script, kind, said):
    with pytest.raises(RunError, match=said) as caught:
        run_on(["sh", "-c", script], timeout=0.3 if kind == "hang" else 60)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("runner", "said"), [("no-such-program", "cannot be run"), ("true", "left 0 outputs")]
)
def test_a_command_that_breaks_the_protocol_is_no_finding(runner, said):
    with pytest.raises(inspector.InspectorError, match=said) as caught:
        run_on(runner)
    assert not isinstance(caught.value, RunError)


def test_the_minimizer_traces_a_device_s_crash_to_the_operator():
    # This device dies on one kernel, and is right about ReLU for positive inputs.
    script = 'grep -q aten::tanh "$0" && kill -SEGV $$; cp "$1"/input_0.bin "$2"/output_0.bin'
    model = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.ReLU())
    result = inspector.minimize(model, torch.rand(4), runner=["sh", "-c", script])
    assert result.culprits[["aten_nodes", "kind"]].values.tolist() == [[["tanh"], "crash"]]


@pytest.fixture(scope="module")
def int8_bundle(tmp_path_factory):
    """The folder, the `.bpte` that has no record beside it, the expected output, and its scale."""
    torch.manual_seed(0)
    root = tmp_path_factory.mktemp("int8")
    options = {
        "out": root / "model.bpte",
        "folder": root / "whole",
        "partitioner": "xnnpack",
        "quantizer": "int8",
    }
    inspector.bundle(nn.Linear(16, 64), torch.randn(8, 16), **options)
    (expected,) = torch.load(root / "whole" / "output_ref_0.pt")
    return root / "whole", root / "model.bpte", expected, float(expected.unique().diff().min())


ONE = (torch.arange(512) == 3).reshape(8, 64)


@pytest.mark.parametrize(
    ("steps", "options", "status"),
    [
        (2 * ONE, {}, "pass"),
        (2 * ONE, {"rtol": 1e-3}, "pass"),
        (4 * ONE, {}, "unchecked"),
        (9 * ONE, {}, "fail"),
        (0.4 * ONE, {}, "fail"),
        (2 * ONE, {"atol": 1e-7}, "fail"),
        (1, {}, "fail"),
        (torch.arange(512).reshape(8, 64) % 3 - 1, {}, "unchecked"),
    ],
    ids=[
        "ties",
        "a looser bound",
        "too close",
        "far",
        "off the grid",
        "a tighter bound",
        "a bias",
        "most moved",
    ],
)
def test_a_quantized_output_may_be_off_by_a_few_unbiased_steps(int8_bundle, steps, options, status):
    _, bundled, expected, step = int8_bundle
    table = inspector.verify(bundled, runner=lambda *_: [expected + steps * step], **options)
    assert table.status.tolist() == [status]


def test_with_the_record_a_quantized_output_is_held_to_zero_steps(int8_bundle):
    folder, _, expected, step = int8_bundle
    assert inspector.verify(folder).status.tolist() == ["pass"]
    assert inspector.verify(folder, runner=lambda *_: [expected + 2 * ONE * step]).status.tolist() == ["fail"]


def test_a_float_output_after_quantized_layers_is_not_failed_for_a_tie(tmp_path):
    model, x = nn.Sequential(nn.Linear(16, 8), nn.Softmax(-1)), torch.randn(4, 16)
    inspector.bundle(
        model,
        x,
        out=tmp_path / "model.bpte",
        partitioner="xnnpack",
        quantizer="int8",
        folder=tmp_path / "whole",
    )
    (expected,) = torch.load(tmp_path / "whole" / "output_ref_0.pt")
    for factor, status in [(1.001, "unchecked"), (1.2, "fail")]:
        table = inspector.verify(
            tmp_path / "model.bpte", runner=lambda *_, factor=factor: [expected * factor]
        )
        assert table.status.tolist() == [status]


GRID = torch.tensor([-90.0, -7, 0, 12, 55, 101]) * 0.0123457


@pytest.mark.parametrize(
    ("expected", "actual", "status"),
    [
        (GRID, GRID + 0.0123457 * (torch.arange(6) == 3), "fail"),
        (torch.tensor([42000]), torch.tensor([42003]), "fail"),
        (GRID * 1e-7, -GRID * 1e-7, "unchecked"),
    ],
    ids=["a grid that the program does not have", "an integer", "all below atol"],
)
def test_nothing_else_excuses_a_difference(tmp_path, expected, actual, status):
    twins = subject("twins")
    torch.save(twins.inputs, tmp_path / "input_0.pt")
    torch.save((expected,), tmp_path / "output_ref_0.pt")
    assert inspector.verify(twins.lowered.program, tmp_path, runner=lambda *_: [actual]).status[0] == status


def test_a_runner_that_keeps_no_state_cannot_check_a_case_that_builds_on_another(tmp_path):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    bundled = inspector.bundle(Total(), [(torch.ones(2),)] * 2, out=tmp_path / "model.bpte")
    table = inspector.verify(bundled, runner=lambda program, method, inputs: [inputs[0] * 2])
    assert table.status.tolist() == ["pass", "unchecked"]
