"""Lowers each test model once, and traces it, healthy or with a planted fault, on the real runtime."""

import dataclasses
import functools
import zlib

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

import inspector
from inspector.capturing.folder import write_capture
from inspector.formats.captured_runs import CapturedRun
from inspector.inputs.values import flat_leaves
from inspector.lowering.lower import export_methods, lower
from tests.support import models
from tests.support.sharing import made_once
from tests.support.tracing import trace

BACKENDS = ("portable", "xnnpack")


@dataclasses.dataclass
class Subject:
    """A model with its example inputs, lowered."""

    model: torch.nn.Module
    inputs: tuple
    lowered: object

    def write(self, folder, runs=None, program=None):
        """`runs` lists the inputs of each run. `program` runs in place of the recorded one."""
        runs = [
            each if isinstance(each, CapturedRun) else CapturedRun("forward", tuple(flat_leaves(each)))
            for each in runs or [self.inputs]
        ]
        lowered = dataclasses.replace(self.lowered, program=program or self.lowered.program)
        write_capture(folder, lowered, runs, trace(lowered.program, runs))
        return folder

    def run(self, folder, runs=None, program=None):
        return inspector.load(self.write(folder, runs, program))

    def with_weight(self, name, change):
        """The same instructions with one weight changed, which is given by name or as a tensor."""
        weight = self.model.state_dict()[name] if isinstance(name, str) else name
        # XNNPACK stores convolution weights channels-last.
        for layout in (lambda t: t, lambda t: t.movedim(1, -1)):
            old, new = (
                layout(each).contiguous().numpy().tobytes() for each in (weight, change(weight.clone()))
            )
            if self.lowered.program.count(old) == 1:
                return self.lowered.program.replace(old, new)
        raise LookupError("the weight is not in the program exactly once")


def partitioner_for(backend):
    return XnnpackPartitioner() if backend == "xnnpack" else None


def lower_model(model, inputs, backend="portable", kwargs=None, dynamic_shapes=None, **options):
    model = model.eval().requires_grad_(False)
    exported = export_methods(
        {"forward": model}, {"forward": (inputs, kwargs or {})}, {"forward": dynamic_shapes}
    )
    lowered = lower(exported, options.pop("partitioner", None) or partitioner_for(backend), **options)
    return Subject(model, (*inputs, *(kwargs or {}).values()), lowered)


@functools.cache
def subject(name, backend="portable"):
    """One of the shared models in `models.EXAMPLES`."""

    def lower_example():
        torch.manual_seed(zlib.crc32(name.encode()))
        model, inputs, options = models.EXAMPLES[name]()
        return lower_model(model, inputs, backend, **options)

    return made_once(f"{name}-{backend}", lower_example)
