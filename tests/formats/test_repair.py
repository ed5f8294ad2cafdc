"""Dumps that the runtime corrupts, because its tracer cannot describe one of their dtypes."""

import shutil
import subprocess
import sys

import pytest
import torch
from torch import nn

import inspector
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import UndescribedTensorError, read_dump
from inspector.formats.source import open_source
from tests.support.lowering import lower_model
from tests.support.tracing import unrepaired_trace


def on_a_device(subject, runs, program=None):
    """The files that a user has: the runtime's own dump, with no repair by `capture`."""
    program = program or subject.lowered.program
    traced = unrepaired_trace(program, [CapturedRun("forward", each) for each in runs], 2**15)
    with pytest.raises(UndescribedTensorError):
        read_dump(open_source(traced.dump))
    files = {"record": subject.lowered.record, "dump": traced.dump, "debug_buffer": traced.debug_buffer}
    return files | {"program": program, "inputs": runs}


class Halves(nn.Module):
    """Both branches run the same kernels, so only the instructions' numbers tell them apart."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 6), nn.Linear(3, 2)

    def forward(self, x):
        a, b = map(torch.tanh, self.first(x).chunk(2, -1))
        return self.second(torch.cond(x.sum() > 0, lambda p, q: p - q, lambda p, q: q - p, (a, b)))


@pytest.fixture(scope="module")
def halves():
    torch.manual_seed(0)
    x = torch.rand(5, 4).half()
    return lower_model(Halves().half(), (x,)), [(x,), (-x,), (2 * x,)]


def test_several_runs_with_control_flow_are_repaired_and_a_fault_is_found(halves):
    subject, runs = halves
    diff = inspector.load(**on_a_device(subject, runs)).diff()
    assert (diff.verdict, diff.checked, diff.table.run.nunique()) == ("match", diff.total, 3)
    assert "repaired_dump" in set(diff.findings.code)
    faulty = subject.with_weight("second.bias", lambda bias: bias + 0.5)
    assert set(inspector.load(**on_a_device(subject, runs, faulty)).diff().culprits.module) == {"second"}


@pytest.mark.parametrize(
    ("role", "change", "remedy"),
    [
        ("program", lambda _: None, "Add the .pte that ran"),
        ("debug_buffer", lambda _: None, "Add its debug buffer"),
        ("debug_buffer", lambda buffer: buffer[:700], "does not confirm"),
        ("debug_buffer", lambda buffer: buffer[:300] + bytes(64) + buffer[300:], "does not confirm"),
    ],
)
def test_what_cannot_be_confirmed_is_refused(halves, role, change, remedy):
    files = on_a_device(*halves)
    with pytest.raises(inspector.InspectorError, match=f"float16 or bfloat16.*{remedy}"):
        inspector.load(**files | {role: change(files[role])})


def test_dynamic_sizes_come_from_the_inputs():
    torch.manual_seed(0)
    runs = [(torch.randn(rows, 8).half(),) for rows in (3, 9)]
    model = nn.Sequential(nn.Linear(8, 8), nn.Softsign(), nn.Tanhshrink(), nn.Linear(8, 4)).half()
    subject = lower_model(model, runs[0], "xnnpack", dynamic_shapes=({0: torch.export.Dim("n", max=20)},))
    files = on_a_device(subject, runs)
    diff = inspector.load(**files).diff()
    assert diff.verdict == "match"
    assert [rows["shape"].iloc[-1] for _, rows in diff.table.groupby("run")] == [[3, 4], [9, 4]]
    with pytest.raises(inspector.InspectorError, match="the inputs of every run"):
        inspector.load(**files | {"inputs": None})


class Complex(nn.Module):
    def forward(self, x):
        return torch.view_as_real(torch.fft.rfft(x)).sin()


def test_a_complex_tensor_is_repaired_too():
    from executorch.exir import EdgeCompileConfig

    from inspector.lowering.lower import Lowering, recorded
    from tests.support.lowering import Subject

    inputs = (torch.linspace(-1, 2, 8),)
    programs = {"forward": torch.export.export(Complex(), inputs)}
    manager = Lowering(compile_config=EdgeCompileConfig(_check_ir_validity=False))(programs)
    diff = inspector.load(**on_a_device(Subject(None, inputs, recorded(manager, programs)), [inputs])).diff()
    assert (diff.verdict, list(diff.table.dtype)) == ("match", ["complex64", "float32", "float32"])


def test_the_sample_matches_and_opens_without_torch(samples, tmp_path):
    sample = shutil.copy(samples / "wrong-answers/float16_dump_with_its_program.zip", tmp_path)
    assert inspector.load(sample).diff().verdict == "match"
    script = (
        "import sys, inspector; inspector.load(sys.argv[1]); print({'torch', 'executorch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, sample], text=True) == "set()\n"
