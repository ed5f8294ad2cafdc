"""Two small models for every backend, and captures in which the program differs from the record."""

import contextlib
import copy
import dataclasses

import torch
from torch import nn

import inspector
from inspector.capturing.capture import run_and_write, runs_of
from inspector.device.host import Host
from inspector.lowering.inside import expose
from inspector.lowering.lower import Lowering, recorded
from inspector.lowering.prepare import prepare, split_options
from inspector.lowering.quiet import quietly


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.middle = nn.Conv2d(8, 8, 3, padding=1)
        self.head = nn.Linear(128, 10)

    def forward(self, x):
        x = torch.relu(self.stem(x))
        x = x + self.middle(x)
        return self.head(torch.max_pool2d(x, 2, 2).flatten(1))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.query, self.key, self.value, self.middle = (nn.Linear(16, 16) for _ in range(4))

    def forward(self, x):
        y = self.norm(x)
        scores = torch.softmax(self.query(y) @ self.key(y).transpose(1, 2) * 0.25, -1)
        return x + nn.functional.gelu(self.middle(scores @ self.value(y)))


SHAPES = {Cnn: (1, 3, 8, 8), Block: (1, 8, 16)}


def example(kind):
    torch.manual_seed(0)
    return kind().eval().requires_grad_(False), (torch.randn(SHAPES[kind]),)


def with_flipped_weight(program, module):
    """A copy of the exported program, in which the weight that this module's operator reads is mirrored."""
    program = copy.deepcopy(program)
    node = next(
        each
        for each in program.graph.nodes
        if each.target in (torch.ops.aten.linear.default, torch.ops.aten.conv2d.default)
        and list(each.meta["nn_module_stack"].values())[-1][0] == module
    ).args[1]
    while node.op != "placeholder":
        node = node.args[0]
    signature = program.graph_signature
    weight = program.state_dict[(signature.inputs_to_parameters | signature.inputs_to_buffers)[node.name]]
    weight.data = weight.data.flip(1)
    return program


def flip_in_every_lowering(monkeypatch, module):
    """From now on each program in which this module's operator lies computes it with a mirrored weight."""
    lower = Lowering.__call__

    def faulty(self, programs, **options):
        with contextlib.suppress(StopIteration):
            programs = {"forward": with_flipped_weight(programs["forward"], module)}
        return lower(self, programs, **options)

    monkeypatch.setattr(Lowering, "__call__", faulty)


def healthy_and_faulty(kind, folder, **options):
    """Two runs with one record, looked at from inside. In the second, `middle` computes something else."""
    preparation, lowering = split_options("capture", options)
    with quietly():
        prepared = prepare(*example(kind), **preparation)
        programs = expose(prepared.programs, True, lowering.returns_quantized)
        faulty = lowering({"forward": with_flipped_weight(programs["forward"], "middle")}, record=False)
        lowered = recorded(lowering(programs), programs, None, prepared.float_programs)
    runs = runs_of(prepared, lowered.program)
    both = {"healthy": lowered, "faulty": dataclasses.replace(lowered, program=faulty.buffer)}
    return [
        inspector.load(*run_and_write(folder / name, each, runs, Host(), 0)) for name, each in both.items()
    ]
