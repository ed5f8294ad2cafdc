"""Faults with a known answer: programs that differ from the recorded model in one weight or attribute."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from benchmarks.architectures import Scale
from tests.support.lowering import Subject, lower_model

SIZES = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


@dataclass(frozen=True)
class Fault:
    kind: str
    # `None` for a fault that has no size, such as a flag.
    size: float | None
    # The ATen nodes that read the changed weight, or that the changed module runs.
    nodes: frozenset[str]
    program: bytes


def _rms(weight: Tensor) -> Tensor:
    return weight.square().mean().sqrt()


def _only(weight: Tensor, index: int) -> Tensor:
    return (torch.arange(weight.numel()) == index).reshape(weight.shape)


WEIGHT_FAULTS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "scale": lambda w, size: w * (1 + size),
    "offset": lambda w, size: w + size * _rms(w),
    "noise": lambda w, size: w + size * _rms(w) * torch.randn_like(w),
    "one channel": lambda w, size: torch.cat([w[:1] * (1 + size), w[1:]]),
    "one element": lambda w, size: w + size * w.norm() * _only(w, w.numel() // 2),
    "coarse rounding": lambda w, size: (w / (size * _rms(w))).round() * (size * _rms(w)),
    "saturation": lambda w, size: w.clamp(-w.abs().max() * (1 - size), w.abs().max() * (1 - size)),
    "leak from a neighbor": lambda w, size: w + size * w.roll(1, 0),
}
UNSIZED_FAULTS: dict[str, Callable[[Tensor], Tensor]] = {
    "flipped layout": lambda w: w.flip(-1 if w.shape[-1] > 1 else 0),
    "zeros": torch.zeros_like,
}
# The module type, its attribute, and the wrong value. Each costs one more lowering.
ATTRIBUTE_FAULTS = {
    "epsilon": ((nn.LayerNorm, nn.GroupNorm, nn.RMSNorm), "eps", lambda eps: eps + 1e-3),
    "softmax axis": ((nn.Softmax,), "dim", lambda _: 0),
    "pooling flag": ((nn.AvgPool2d,), "count_include_pad", lambda flag: not flag),
    "slope": ((nn.LeakyReLU,), "negative_slope", lambda slope: slope * 1.01),
    "constant": ((Scale,), "factor", lambda factor: factor * 1.01),
}


def readers(program: torch.export.ExportedProgram) -> dict[str, frozenset[str]]:
    """The nodes that read each weight."""
    signature = program.graph_signature
    names = signature.inputs_to_parameters | signature.inputs_to_buffers
    return {
        names[node.name]: frozenset(user.name for user in node.users)
        for node in program.graph.nodes
        if node.name in names and node.users
    }


def weight_faults(
    subject: Subject, by_weight: dict[str, frozenset[str]], sizes: tuple[float, ...], seed: int
) -> Iterator[Fault]:
    """Each fault goes into a weight drawn at random. One that a backend has fused away cannot be changed."""
    chooser = random.Random(seed)
    names = [
        name for name, _ in subject.model.named_parameters() if name in by_weight and is_stored(subject, name)
    ]
    for kind, change in WEIGHT_FAULTS.items():
        for size in sizes:
            name = chooser.choice(names)
            yield Fault(
                kind, size, by_weight[name], subject.with_weight(name, lambda w, c=change, s=size: c(w, s))
            )
    for kind, unsized in UNSIZED_FAULTS.items():
        name = chooser.choice(names)
        yield Fault(kind, None, by_weight[name], subject.with_weight(name, unsized))


def is_stored(subject: Subject, name: str) -> bool:
    try:
        subject.with_weight(name, lambda weight: weight)
    except LookupError:
        return False
    return True


def attribute_faults(
    subject: Subject, program: torch.export.ExportedProgram, backend: str
) -> Iterator[Fault]:
    for kind, (types, attribute, change) in ATTRIBUTE_FAULTS.items():
        model = copy.deepcopy(subject.model)
        for path, module in [each for each in model.named_modules() if isinstance(each[1], types)][-1:]:
            setattr(module, attribute, change(getattr(module, attribute)))
            inside = (
                n.name
                for n in program.graph.nodes
                if any(p == path for p, _ in n.meta.get("nn_module_stack", {}).values())
            )
            yield Fault(
                kind, None, frozenset(inside), lower_model(model, subject.inputs, backend).lowered.program
            )
