"""The diff covers every stage from the module to the device."""

import pytest
import torch
from torch import nn

import inspector
from tests.support.editing import blamed, load_bare
from tests.support.lowering import lower_model, subject
from tests.support.releases import IS_1_5


def causes(diff):
    return [each for each in diff.findings.cause if isinstance(each, str)]


def captured(model, inputs, **options):
    return inspector.capture(model, inputs, timing_runs=0, **options)


class NarrowedNumbers(nn.Module):
    def forward(self, wide, half):
        shifted = wide - 1700000001.5
        divided = half / 100000.0
        return shifted, divided


def test_a_number_that_to_edge_narrows_is_an_export_fault_with_its_line(tmp_path, command):
    inputs = (torch.arange(4.0, dtype=torch.float64) + 1700000002, torch.full((4,), 3000.0).half())
    run = lower_model(NarrowedNumbers(), inputs).run(tmp_path)
    diff = run.diff()
    assert (diff.verdict, blamed(diff), causes(diff)) == ("diverged", [], ["export", "export"])
    assert sorted(name for names in diff.findings.aten_nodes[:2] for name in names) == ["div", "sub"]
    assert "test_chain.py:" in diff.summary
    assert "arises in the step aten → edge" in repr(diff)
    assert run.diff(stages=False).verdict == "match"
    assert [command("diff", tmp_path, *flag).exit_code for flag in ([], ["--no-stages"])] == [1, 0]


class PythonCounter(nn.Module):
    position = 0

    def forward(self, x):
        self.position += 1
        return x * self.position


def test_a_python_counter_is_an_export_fault_from_the_second_run_on():
    model = PythonCounter()
    run = captured(model, [(torch.randn(3),) for _ in range(3)])
    diff = run.diff()
    assert (diff.verdict, blamed(diff), causes(diff)) == ("diverged", [], ["export"])
    assert "from run 1 on" in diff.summary
    assert (run.diff(run=0).verdict, run.diff(run=2).verdict, model.position) == ("match", "diverged", 0)


class RunningMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.register_buffer("n", torch.zeros(1))

    def forward(self, x):
        self.n.add_(1)
        return self.linear(x) / self.n


def test_a_divisor_that_quantizing_froze_is_an_export_fault():
    run = captured(
        RunningMean(), [(torch.randn(2, 8),) for _ in range(3)], quantizer="int8", partitioner="xnnpack"
    )
    diff = run.diff()
    assert (diff.verdict, blamed(diff), causes(diff)) == ("diverged", [], ["export"])
    assert diff.findings.aten_nodes[0] == ["div"]
    assert run.stages().table.status[0] == "diverged"


def test_a_ruinous_quantization_matches_and_says_so_in_the_headline():
    torch.manual_seed(0)
    x = torch.randn(4, 16)
    run = captured(nn.Linear(16, 16), x, quantizer="int8", calibration=[x * 300], partitioner="xnnpack")
    diff = run.diff()
    assert (diff.verdict, causes(diff)) == ("match", ["quantization"])
    assert " dB from the float model" in diff.summary
    assert "comes from quantizing" in repr(diff)


class Root(nn.Module):
    def forward(self, x):
        return x.sqrt() * 2


def test_the_headline_says_where_a_nan_comes_from(tmp_path):
    root = lower_model(Root(), (torch.ones(3),))
    made = root.run(tmp_path, [(-torch.ones(3),)]).diff()
    assert made.verdict == "match"
    assert "comes from the model itself: aten.sqrt" in made.summary
    given = root.run(tmp_path, [(torch.tensor([1, torch.nan, 1]),)]).diff()
    assert given.verdict == "match"
    assert "The input x holds NaN" in given.summary


def test_capture_passes_an_input_in_its_own_layout():
    torch.manual_seed(0)
    x = torch.randn(1, 3, 4, 4)
    diff = captured(nn.Conv2d(3, 2, 3), [(x,), (x.to(memory_format=torch.channels_last),)]).diff()
    inherited = set(diff.table.query("status == 'inherited'").run)
    # From 1.6.0, the runtime's Python bindings convert the layout. An app does not, so a warning stays.
    expected = ("diverged", [], ["input"], {1}) if IS_1_5 else ("match", [], ["input"], set())
    assert (diff.verdict, blamed(diff), causes(diff), inherited) == expected


class Amplifier(nn.Module):
    def forward(self, x):
        return x.cumsum(0).sin(), x.abs()


def test_amplified_rounding_is_measured_at_the_outputs_and_noted_once(tmp_path):
    runs = [(torch.rand(3000, generator=torch.Generator().manual_seed(seed)) * 100,) for seed in range(2)]
    diff = lower_model(Amplifier(), runs[0]).run(tmp_path, runs).diff()
    assert (diff.verdict, list(diff.findings.code)) == ("match", ["amplified_rounding"])


@pytest.mark.parametrize(("stages", "covered"), [(True, "aten → edge → device"), (False, "edge → device")])
def test_a_match_says_what_was_covered_and_what_to_try_next(traced, stages, covered):
    subject("twins")
    diff = load_bare(traced("twins")).diff(stages=stages)
    assert (diff.notes, len(diff.findings)) == ([], 0)
    for words in ("The device's outputs", f"Checked: {covered}. Not covered", "If the app is still wrong"):
        assert words in " ".join(diff.to_dict()["overview"])
    assert "If the app" not in repr(diff)
