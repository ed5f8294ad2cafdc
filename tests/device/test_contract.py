"""What every device must do. Add a new device to `DEVICES`."""

import functools

import pytest
import torch
from torch import nn

import inspector
from inspector.capturing.folder import write_capture
from inspector.device.choose import chosen_device
from inspector.device.errors import DeviceError, RunError
from inspector.device.host import loaded_methods
from inspector.device.interface import ProgramFiles
from inspector.device.session import DeviceSession
from inspector.device.user_runner import UserRunner
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source
from inspector.replay.conventions import Convention
from tests.support.devices import RUNNER_DEVICES, name_of
from tests.support.lowering import lower_model


def one_call(program, method, inputs):
    return loaded_methods(ProgramFiles(program))(CapturedRun(method, tuple(inputs)))


DEVICES = ["host", "runner", *(pytest.param(name, marks=pytest.mark.devices) for name in RUNNER_DEVICES)]


class Counter(nn.Module):
    """Has a buffer, writes to an input, and fails on an index past its table."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.table = nn.Embedding.from_pretrained(torch.arange(12.0).reshape(4, 3))

    def forward(self, index, scratch):
        self.total.add_(self.table(index)[0])
        scratch.mul_(2)
        return self.total + scratch


def call(index):
    return CapturedRun("forward", (torch.tensor([index]), torch.ones(3)))


@functools.cache
def counter():
    return lower_model(Counter(), call(0).inputs).lowered


@pytest.fixture(params=DEVICES)
def device(request):
    if request.param == "runner":
        return UserRunner(one_call)
    return chosen_device(device=name_of(request))


@pytest.fixture
def tracing_device(device):
    if isinstance(device, UserRunner):
        pytest.skip("a user's runner returns outputs only")
    return device


@pytest.fixture
def session(device):
    with DeviceSession(device, counter().program) as opened:
        yield opened


def test_only_the_model_s_outputs_are_returned(session):
    assert [each.tolist() for each in session.run([call(1)])[0]] == [[5.0, 6.0, 7.0]]
    written, _ = session.run([call(1)], with_mutated_inputs=True)[0]
    assert written.tolist() == [2.0] * 3


def test_the_caller_s_inputs_are_not_changed(session):
    session.run([run := call(1)], keep_layout=True)
    assert run.inputs[1].tolist() == [1.0] * 3


def test_buffers_carry_within_a_list_where_the_device_says_so_and_never_between_lists(session):
    for _ in range(2):
        last = session.run([call(1), call(1)])[1][0]
        assert last.tolist() == ([8.0, 10.0, 12.0] if session.device.keeps_state else [5.0, 6.0, 7.0])


def test_a_failing_program_is_a_run_error_and_leaves_the_device_usable(session):
    with pytest.raises(RunError) as caught:
        session.run([call(9)])
    assert caught.value.kind == "run error"
    assert session.run([call(0)])[0][0].tolist() == [2.0, 3.0, 4.0]


def test_a_trace_is_a_match_or_is_refused(session):
    runs = [call(1), call(2)]
    if isinstance(session.device, UserRunner):
        with pytest.raises(DeviceError, match="outputs only"):
            session.trace(runs)
        return
    traced = session.trace(runs)
    run = inspector.load(counter().record, dump=traced.dump, debug_buffer=traced.debug_buffer)
    assert run.diff(inputs=[each.inputs for each in runs]).verdict == "match"


def test_timing_leaves_the_warm_up_out_and_uses_the_threads_asked_for(tracing_device):
    with DeviceSession(tracing_device, counter().program) as session:
        dump = read_dump(open_source(session.time([call(1), call(2)], 6, warmup=2, threads=1)))
    assert len(dump.runs) == 6 < len(dump.blocks) and not any(run.debug_event_count for run in dump.runs)
    assert (session.timed_on.threads, session.timed_on.warmup) == (1, 2)
    assert tracing_device.has_real_timings == (not tracing_device.name.startswith("qemu"))


def test_a_trace_that_fails_leaves_its_dump_so_far_and_its_log(tracing_device):
    with DeviceSession(tracing_device, counter().program) as session:
        with pytest.raises(RunError) as caught:
            session.trace([call(1), call(9)])
        first, _ = read_dump(open_source(session.partial_trace.dump)).runs
        assert first.completed and session.partial_trace.debug_buffer.stat().st_size
    assert "embedding" in caught.value.operator and "KernelCall failed" in caught.value.log


class Awkward(nn.Module):
    """Has a dynamic size, a layout, half precision, a list of results and an empty one."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 2, 1)

    def forward(self, image, rows, table):
        first, second = (table * 3).split([1, 2], dim=1)
        return self.conv(image), first + 1, second.bfloat16(), rows[:, :0] * 2, rows.half() * 3


def awkward_inputs(count):
    image = torch.arange(24.0).reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    return image, torch.arange(count * 3.0).reshape(count, 3) - 2, torch.eye(3).half()


@functools.cache
def awkward():
    from executorch.exir import ExecutorchBackendConfig
    from executorch.exir.passes import MemoryPlanningPass

    unplanned = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    config = ExecutorchBackendConfig(external_constants=True, memory_planning_pass=unplanned)
    shapes = (None, {0: torch.export.Dim("rows", max=8)}, None)
    return lower_model(Awkward(), awkward_inputs(4), dynamic_shapes=shapes, backend_config=config)


def test_awkward_values_arrive_and_return_whole_and_trace_as_a_match(tracing_device, tmp_path):
    subject, runs = awkward(), [CapturedRun("forward", awkward_inputs(count)) for count in (2, 5)]
    with DeviceSession(tracing_device, subject.lowered.program, subject.lowered.data.values()) as session:
        assert session.files.data
        for run, outputs in zip(runs, session.run(runs), strict=True):
            torch.testing.assert_close(outputs, list(subject.model(*run.inputs)))
        diff = inspector.load(*write_capture(tmp_path, subject.lowered, runs, session.trace(runs))).diff()
    assert diff.verdict == "match"


class Scaled(nn.Module):
    def forward(self, x, count, factor, is_on):
        return x * count * factor, count, factor, is_on


@functools.cache
def scaled():
    return lower_model(Scaled(), (torch.tensor(2.0), 3, 0.5, True)).lowered


def test_numbers_go_in_and_come_out(device):
    with DeviceSession(device, scaled().program) as session:
        (outputs,) = session.run([CapturedRun("forward", (torch.tensor(4.0), 3, 0.5, True))])
    assert outputs == [torch.tensor(6.0), 3, 0.5, True]


class Successor(nn.Module):
    """Its best token is the sum of all tokens so far, modulo 7."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 1))

    def forward(self, tokens):
        self.total.add_(tokens.float())
        return -(torch.arange(7.0) - self.total % 7).abs()


@functools.cache
def successor():
    return lower_model(Successor(), (torch.tensor([[1]]),)).lowered


def test_generating_feeds_the_best_token_back_with_the_state_kept(tracing_device):
    with DeviceSession(tracing_device, successor().program) as session:
        steps = session.generate([CapturedRun("forward", (torch.tensor([[3]]),))], Convention(0, None), 4)
    assert [step.inputs[0].item() for step in steps] == [3, 6, 5, 3]
