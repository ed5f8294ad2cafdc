"""What every device must do. Add a new device to `DEVICES`."""

import functools

import pytest
import torch
from torch import nn

import inspector
from inspector.device.errors import DeviceError, RunError
from inspector.device.host import Host, loaded_methods
from inspector.device.interface import ProgramFiles
from inspector.device.session import DeviceSession
from inspector.device.user_runner import UserRunner
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source
from tests.support.lowering import lower_model


def one_call(program, method, inputs):
    return loaded_methods(ProgramFiles(program))(CapturedRun(method, tuple(inputs)))


DEVICES = {"host": Host, "runner": lambda: UserRunner(one_call)}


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
def session(request):
    with DeviceSession(DEVICES[request.param](), counter().program) as opened:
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
    assert len(read_dump(open_source(session.time(runs, 6))).runs) == 6
