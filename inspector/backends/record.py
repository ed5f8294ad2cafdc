"""The record that describes a backend. Its defaults are strict: they take no liberties."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from inspector.errors import InspectorError
from inspector.findings import Finding
from inspector.formats.program_data import Constant
from inspector.formats.source import Source
from inspector.formats.tensors.stored import StoredTensor
from inspector.ir.graph import ExportedGraph, Graph, Node

# The rounding error of each type that a backend may compute in, beyond what the tensor's own dtype makes.
PRECISIONS = {"float32": 0.0, "float16": 2.0**-10, "bfloat16": 2.0**-7}
BACKEND_TICKS = "backend ticks"

# Takes a node's arguments by name.
Kernel = Callable[..., Any]
# By a backend's own name for something: the nodes that the delegate map gives it.
Identifiers = Mapping[str, Sequence[Node]]
# The nodes of each delegate call, by instruction.
Partitions = Mapping[int, Sequence[Node]]
NamedData = Callable[[str], StoredTensor | None]


@dataclass(frozen=True)
class Numerics:
    """How a correct run of the backend may differ from torch's."""

    precision: str = "float32"
    # Narrower types in which it can be told to compute a float32 graph.
    narrower: tuple[str, ...] = ("float16", "bfloat16")
    # The coarsest type that it may pick by itself when it loads a program, where the program names none.
    may_pick: str | None = None
    # True where quantized operators run in integers: they round the bias, and requantize in fixed point.
    fixed_point: bool = False
    # True where a quantized clamp may read the result of the operator before it unrounded.
    fuses_clamps: bool = False
    # The share by which a quantized softmax may be off throughout, where it divides by a short reciprocal.
    softmax_error: float = 0.0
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
class Estimate:
    """What a compiler expects one layer to cost. `sram` is the bytes in use while it runs."""

    instruction: int | None
    name: str
    nodes: Sequence[Node]
    cycles: float
    macs: float
    sram: float


@dataclass(frozen=True)
class Form:
    """A way in which a program may store a weight, and the way back."""

    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]


@dataclass(frozen=True)
class EdgeOptions:
    """What a backend wants `to_edge_transform_and_lower` to be given. Both mappings are by method."""

    programs: Mapping[str, Any]
    passes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    compile_config: Any = None


AS_IT_IS = Form(lambda weight: weight, lambda stored: stored)
INTERVAL = Reading("interval", None)


def permuted(order: Sequence[int]) -> Form:
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return Form(lambda weight: weight.permute(order), lambda stored: stored.permute(inverse))


def plain_reading(event: InnerEvent) -> Reading:
    if event.starts_at_zero:
        return Reading("value", BACKEND_TICKS)
    return INTERVAL if event.within_call else Reading("own clock", BACKEND_TICKS)


def mapped_nodes(name: str, identifiers: Identifiers, nodes: Sequence[Node]) -> Sequence[Node]:
    """A backend may add to the name that it was given: "aten_relu_default:OpId_17 (cycles)"."""
    keys = (name, name.partition(":")[0], name.partition(" (")[0])
    return next(filter(None, map(identifiers.get, keys)), ())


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
    # The same with their dtypes and sizes, in the order of use. `None` where we cannot read its format.
    described_constants: Callable[[StoredTensor, NamedData], list[Constant] | None] = lambda data, named: None
    # The forms in which it may store a weight of the graph. None where they are not known.
    forms_of: Callable[[Graph, str], Sequence[Form]] = lambda graph, name: ()

    recognizes: Callable[[InnerEvent], bool] = lambda event: False
    read_event: Callable[[InnerEvent], Reading] = plain_reading
    # The operator that an event of this name stands for.
    operator_of: Callable[[str], str] = lambda name: name
    # Whether an event stands for one operator, even where no node is found for it.
    is_operator: Callable[[str], bool] = lambda name: False
    # From an event's name, the delegate map and the partition's nodes: the nodes that the name leads to.
    nodes_named: Callable[[str, Identifiers, Sequence[Node]], Sequence[Node]] = mapped_nodes
    # From its compiler's reports, for the partitions that are its own.
    estimates_in: Callable[[Sequence[Source], Partitions], Iterable[Estimate]] = lambda *_: ()
    # From the names of a call's events, in order, and the partition's nodes: the nodes, by event index.
    infer_nodes: Callable[[Sequence[str], Sequence[Node]], Mapping[int, InferredNodes]] = lambda *_: {}

    # Why its partitioner leaves a node of the last graph alone, where we know its rules.
    refusal: Callable[[ExportedGraph, Node], Finding | None] | None = None

    # The CMake target that an app links to run it.
    library: str | None = None

    # What users call it in `partitioner=`, where we can lower to it; or one name for each of its targets.
    name: str | None = None
    targets: tuple[str, ...] = ()
    runs_on_desktop: bool = False
    # The modules that lowering to it needs beyond ExecuTorch, and our extra that installs them.
    requires: tuple[str, ...] = ()
    extra: str = ""
    # Makes this process able to lower to it, and to run it.
    set_up: Callable[[], None] = lambda: None
    set_up_runtime: Callable[[], None] = lambda: None
    # These two take the name that the user gave.
    partitioners: Callable[[str], list[Any]] = lambda name: []
    quantizers: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    # True for the backend whose quantizers serve where no other is named.
    is_default_quantizer: bool = False
    # What `tune` tries, by name. The source of these functions is copied into export.py.
    # A recipe is a function from a graph module and samples to the quantized module, with its keywords.
    recipes: Mapping[str, tuple[Callable[..., Any], Mapping[str, Any]]] = field(default_factory=dict)
    partitioner_variants: Mapping[str, Callable[[], list[Any]]] = field(default_factory=dict)
    # True where a partition can take and return a quantize node's integers, not only what they stand for.
    returns_quantized: bool = False
    # The keywords of `convert_pt2e` that a quantizer needs, if it is one of this backend's.
    conversion_for: Callable[[Any], Mapping[str, Any]] = lambda quantizer: {}
    # From the programs by method and its partitioner: a context manager that yields what to lower.
    lowering: Callable[[Mapping[str, Any], Any], AbstractContextManager[EdgeOptions]] | None = None
    # The reports, by file name, that a partitioner of its own collected while it lowered.
    reports_of: Callable[[Any], Mapping[str, bytes]] = lambda partitioner: {}
    # Whether these compile specs make it log tensors from inside.
    logs_inside: Callable[[Mapping[str, bytes]], bool] = lambda specs: False

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if self.name else self.targets

    def check_installed(self, *more: str) -> None:
        if missing := [each for each in (*self.requires, *more) if find_spec(each) is None]:
            raise InspectorError(
                f"{self.identifier} needs {missing[0]}, which is not installed. "
                f"In the folder of etinspect, run: pip install '.[{self.extra}]'"
            )
