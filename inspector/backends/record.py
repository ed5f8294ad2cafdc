"""The record that describes a backend. Its defaults are strict: they take no liberties."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.formats.source import Source
from inspector.formats.stored import StoredTensor
from inspector.ir.graph import Graph, Node

# The rounding error of each type that a backend may compute in, beyond what the tensor's own dtype makes.
PRECISIONS = {"float32": 0.0, "float16": 2.0**-10, "bfloat16": 2.0**-7}
BACKEND_TICKS = "backend ticks"

# Takes a node's arguments by name.
Kernel = Callable[..., Any]
NamedData = Callable[[str], StoredTensor | None]


@dataclass(frozen=True)
class Numerics:
    """How a correct run of the backend may differ from torch's."""

    precision: str = "float32"
    # Narrower types in which it can be told to compute a float32 graph.
    narrower: tuple[str, ...] = ("float16", "bfloat16")
    # True where quantized operators run in integers: they round the bias, and requantize in fixed point.
    fixed_point: bool = False
    # True where a quantized clamp may read the result of the operator before it unrounded.
    fuses_clamps: bool = False
    # The function that it computes in place of a node's operator, where that is another one.
    kernel_for: Callable[[Graph, Node], Kernel | None] = lambda graph, node: None

    @property
    def epsilon(self) -> float:
        return PRECISIONS[self.precision]


@dataclass(frozen=True)
class InnerEvent:
    """A profile event from inside a delegate. The flags hold for every occurrence."""

    name: str
    starts_at_zero: bool = False
    within_call: bool = True
    has_json_metadata: bool = False


@dataclass(frozen=True)
class Reading:
    """What the two numbers of an inner event mean. `unit` is `None` for the dump's own ticks."""

    timing: str
    unit: str | None

    @property
    def nested(self) -> bool:
        """Whether the time is a part of the delegate call's."""
        return self.timing in ("interval", "end to end")


@dataclass(frozen=True)
class InferredNodes:
    """An event ran one of `candidates`, and `fused` with it."""

    candidates: Sequence[Node]
    fused: Sequence[Node] = ()


@dataclass(frozen=True)
class Form:
    """A way in which a program may store a weight, and the way back."""

    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]


AS_IT_IS = Form(lambda weight: weight, lambda stored: stored)
INTERVAL = Reading("interval", None)


def permuted(order: Sequence[int]) -> Form:
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return Form(lambda weight: weight.permute(order), lambda stored: stored.permute(inverse))


def plain_reading(event: InnerEvent) -> Reading:
    if event.starts_at_zero:
        return Reading("value", BACKEND_TICKS)
    return INTERVAL if event.within_call else Reading("own clock", BACKEND_TICKS)


@dataclass(frozen=True)
class Backend:
    """Functions import torch and ExecuTorch when they are called, so that reading files stays quick."""

    identifier: str
    numerics: Numerics = Numerics()
    # The precision that a delegate's compile specs ask for.
    precision_in: Callable[[Mapping[str, bytes]], str | None] = lambda specs: None

    # True where its passes take the activations' quantize nodes out of the graph, and it still applies them.
    folds_quantization: bool = False
    # From its compiler's reports: for each of its own names, the oldest names of the nodes that it came from.
    origins_in: Callable[[Sequence[Source]], Mapping[str, Sequence[str]]] = lambda reports: {}

    # From a delegate's data, and a way to look up the program's named data: its constants, in order.
    stored_constants: Callable[[StoredTensor, NamedData], list[StoredTensor]] = lambda data, named: []
    # The forms in which it may store a weight of the graph. None where they are not known.
    forms_of: Callable[[Graph, str], Sequence[Form]] = lambda graph, name: ()

    recognizes: Callable[[InnerEvent], bool] = lambda event: False
    read_event: Callable[[InnerEvent], Reading] = plain_reading
    # The operator that an event of this name stands for.
    operator_of: Callable[[str], str] = lambda name: name
    # From the names of a call's events, in order, and the partition's nodes: the nodes, by event index.
    infer_nodes: Callable[[Sequence[str], Sequence[Node]], Mapping[int, InferredNodes]] = lambda *_: {}

    # What users call it in `partitioner=`, where we can lower to it.
    name: str | None = None
    partitioners: Callable[[], list[Any]] = list
    quantizers: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
