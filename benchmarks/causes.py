"""Plants a fault of each cause in a model, and diffs the files that the real runtime writes."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

import inspector
from benchmarks.faults import is_stored
from tests.support.editing import load_bare
from tests.support.lowering import lower_model


class Counted(nn.Module):
    """Export freezes a Python number."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.calls = model, 0

    def forward(self, x: Tensor) -> Tensor:
        self.calls += 1
        return self.model(x) * self.calls


class Averaged(nn.Module):
    """A program does not store the first value of a buffer that it writes."""

    def __init__(self, model: nn.Module, first: Tensor) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("average", first)

    def forward(self, x: Tensor) -> Tensor:
        self.average.copy_(0.9 * self.average + 0.1 * self.model(x))
        return self.average * 2


class Branched(nn.Module):
    """ExecuTorch 1.5.1 plans the results of two conditions into the same memory."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        y = self.model(x).abs()
        first = torch.cond(y.sum() > 0, torch.exp, torch.neg, (y,))
        return (first + torch.cond(y.sum() > -1, torch.sin, torch.tanh, (y,))).sigmoid()


def planted_causes(
    model: nn.Module, inputs: tuple[Tensor], backend: str
) -> Iterator[tuple[str, inspector.Diff]]:
    subject, (x,) = lower_model(model, inputs, backend), inputs
    weight = [name for name, each in model.named_parameters() if each.dim() > 1 and is_stored(subject, name)][
        -1
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = subject.write(Path(name), program=subject.with_weight(weight, lambda each: each * 1.05))
        yield "constant", inspector.load(folder).diff()
        # The user holds the right program, and the device computes something else.
        yield "operator", load_bare(folder, program=subject.lowered.program).diff(inputs=x)
        other = x * 255 if x.is_floating_point() else x.roll(1)
        yield "input", load_bare(subject.write(folder, [(other,)])).diff(inputs=x)
        unrelated = x.flatten()[torch.randperm(x.numel())].view_as(x)
        yield "input", load_bare(subject.write(folder, [(unrelated,)])).diff(inputs=x)
        buffer = subject.write(folder) / "run.bin"
        if b"\n" in (content := buffer.read_bytes()):
            buffer.write_bytes(content.replace(b"\n", b"\r\n"))
            yield "files", load_bare(folder).diff()

    def captured(changed: nn.Module, runs: int = 1, **options: object) -> inspector.Diff:
        return inspector.capture(
            changed, [inputs] * runs, partitioner=backend, timing_runs=0, **options
        ).diff()

    yield "export", captured(Counted(model), 2)
    yield "state", captured(Averaged(model, model(x) + 1))
    if backend == "portable":
        branched = Branched(model)
        diff = captured(branched)
        if not torch.allclose(diff.tensors(-1).device, branched(x), atol=1e-3):
            yield "memory", diff
    elif x.is_floating_point():
        yield "quantization", captured(model, quantizer="int8", calibration=[x / 100])
