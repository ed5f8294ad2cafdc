"""A row for each operator inside a partition."""

import dataclasses
import shlex

import pytest
import torch

import inspector
from inspector.capturing.folder import write_capture
from inspector.device.host import Host
from inspector.device.session import DeviceSession
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etrecord import Record
from inspector.formats.source import open_source
from inspector.lowering.inside import expose
from inspector.lowering.lower import Lowered
from inspector.lowering.quantize import NamedQuantizer, resolved
from tests.support.faulty_passes import WrongActivation
from tests.support.tracing import trace
from tests.support.vendor_models import Block, Cnn, example, healthy_and_faulty


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inside")
    return folder, *healthy_and_faulty(Cnn, folder, partitioner="xnnpack", quantizer="int8")


def test_each_quantized_operator_has_a_row_and_is_held_to_a_step(int8):
    diff = int8[1].diff()
    assert diff.verdict == "match"
    assert {"stem", "middle", "head"} <= set(diff.table.module)
    assert diff.table.own_max_steps.max() < 1.01


def test_a_fault_is_named_to_its_operator(int8):
    assert int8[2].diff().culprits[["op", "module"]].values.tolist() == [["aten.conv2d", "middle"]]


def test_exposed_values_are_no_outputs_of_the_model(int8):
    graph = Record(open_source(int8[0] / "healthy" / "model.etrecord")).device_graph("forward")
    assert len(graph.user_outputs) == 1 < len(graph.exposed)


def test_a_fault_that_exposing_hides_is_no_match(int8, tmp_path):
    healthy = int8[0] / "healthy"
    lowered = Lowered((healthy / "model.pte").read_bytes(), healthy / "model.etrecord")
    run = CapturedRun("forward", example(Cnn)[1])
    traced = trace(lowered.program, [run])
    for factor, verdict in ((1.0, "match"), (1.5, "inconclusive")):
        plain = dataclasses.replace(run, plain_outputs=(traced.outputs[0][0] * factor,))
        diff = inspector.load(*write_capture(tmp_path, lowered, [plain], traced)).diff()
        assert diff.verdict == verdict
        assert ("exposing_changed" in set(diff.findings.code)) == (factor != 1)


@pytest.mark.parametrize(
    ("inside", "added"),
    [("key", ["layer_norm", "linear_1"]), (["aten.softmax", "gelu"], ["mul", "softmax", "linear_3", "gelu"])],
)
def test_a_pattern_exposes_a_node_s_result_and_its_inputs(inside, added):
    program = torch.export.export(*example(Block))
    exposed = expose({"forward": program}, inside)["forward"]
    assert list(exposed.graph_signature.user_outputs[1:]) == added
    assert len(program.graph_signature.user_outputs) == 1


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(inspector.InspectorError, match="'keys' matches no"):
        expose({"forward": torch.export.export(*example(Block))}, "keys")


@pytest.mark.slow
def test_a_blamed_partition_prints_the_command_that_looks_inside(command, tmp_path):
    model, inputs = example(Cnn)
    folder = tmp_path / "my run"
    inspector.capture(model, inputs, partitioner="xnnpack", out=folder, timing_runs=0)
    printed = command("diff", folder, "--tolerance", "0").output
    words = shlex.split(printed.partition("To find the operator: ")[2].splitlines()[0])
    assert words[:4] == ["etinspect", "capture", str(folder), "--inside"]
    assert command(*words[1:]).exit_code == 0
    assert {"stem", "middle", "head"} <= set(inspector.load(words[-1]).diff().table.module)


@pytest.mark.slow
def test_files_for_a_device_open_with_the_dump_that_it_writes(tmp_path):
    model, inputs = example(Block)
    inspector.capture(model, inputs, partitioner="xnnpack", inside=True, run=False, out=tmp_path)
    assert not list(tmp_path.glob("*.etdp"))
    raw = torch.frombuffer(bytearray((tmp_path / "input_0.bin").read_bytes()), dtype=torch.float32)
    traced = trace(tmp_path / "model.pte", [CapturedRun("forward", (raw.reshape(inputs[0].shape),))])
    (tmp_path / "phone.etdp").write_bytes(traced.dump)
    (tmp_path / "phone.bin").write_bytes(traced.debug_buffer.read_bytes())
    diff = inspector.load(tmp_path).diff()
    assert diff.verdict == "match"
    assert {"query", "key", "value", "middle"} <= set(diff.table.module)


@pytest.mark.slow
def test_a_debug_buffer_that_is_too_small_is_enlarged(int8, monkeypatch):
    monkeypatch.setattr(DeviceSession, "_buffer_size", lambda self, runs: 128)
    session = DeviceSession(Host(), int8[0] / "healthy" / "model.pte")
    traced = session.trace([CapturedRun("forward", example(Cnn)[1])])
    record = int8[0] / "healthy" / "model.etrecord"
    assert (
        inspector.load(record, dump=traced.dump, debug_buffer=traced.debug_buffer).diff().verdict == "match"
    )


@pytest.mark.parametrize(
    ("quantizer", "backend", "owner"),
    [
        ("int8", None, "xnnpack"),
        ("int8", "portable", "xnnpack"),
        ("int8", "QNN", "qnn"),
        ("tosa", None, "tosa"),
    ],
)
def test_a_scheme_is_that_of_the_named_backend(quantizer, backend, owner):
    assert resolved(quantizer, backend) == NamedQuantizer("int8", owner)


def test_a_second_lowering_that_does_not_show_the_first_fault_says_so():
    model, passes = torch.nn.Sequential(torch.nn.Sigmoid()), [WrongActivation(["0"])]
    first = inspector.capture(model, torch.ones(2), transform_passes=passes, timing_runs=0)
    again = inspector.capture(first, inside=True, timing_runs=0).diff()
    assert (again.verdict, again.findings.code[0]) == ("inconclusive", "not_reproduced_pass")
    assert (
        inspector.capture(first, inside=True, transform_passes=passes, timing_runs=0).diff().verdict
        == "diverged"
    )


def test_a_repair_stands_under_the_headline_and_a_dump_added_later_is_held_to_the_module(tmp_path):
    class Differs(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.dropout(x, 0.5, self.training).exp() + torch.compiler.is_exporting()

    x = torch.ones(4)
    inspector.capture(Differs(), x, run=False, out=tmp_path)
    traced = trace(tmp_path / "model.pte", [CapturedRun("forward", (x,))])
    diff = inspector.load(tmp_path, dump=traced.dump, debug_buffer=traced.debug_buffer).diff()
    assert (diff.verdict, diff.findings.code[0]) == ("diverged", "export_changed_module")
    assert "eval()" in repr(diff).partition("Inputs:")[0]
