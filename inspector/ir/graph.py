"""An exported program as plain records, whatever release wrote it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

# An integer kernel applies these operators as it requantizes.
CLAMPS = ("relu", "relu6", "hardtanh", "clamp")


@dataclass(frozen=True, slots=True)
class Ref:
    """An argument that is the value of that name: a tensor, or a symbolic number."""

    name: str


@dataclass(frozen=True, slots=True)
class TorchConstant:
    """A dtype, memory format or layout, by its name in `torch`."""

    name: str


@dataclass(frozen=True, slots=True)
class OperatorName:
    """An argument that is an operator, which another one wraps."""

    name: str


@dataclass(frozen=True, slots=True)
class Unsupported:
    """An argument of a kind that cannot be replayed, such as a custom object."""

    kind: str


@dataclass(frozen=True, slots=True)
class TensorMeta:
    """A size is `None` where it is dynamic."""

    dtype: str
    sizes: tuple[int | None, ...]
    # `None` where the strides are dynamic.
    dim_order: tuple[int, ...] | None = None

    def admits(self, dtype: str, sizes: tuple[int, ...]) -> bool:
        return dtype == self.dtype and self.admits_sizes(sizes)

    def admits_sizes(self, sizes: tuple[int, ...]) -> bool:
        return len(sizes) == len(self.sizes) and all(
            mine is None or mine == theirs for mine, theirs in zip(self.sizes, sizes, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if size is None else str(size) for size in self.sizes)}]"


@lru_cache(maxsize=4096)
def _base_of(op: str) -> str:
    parts = op.split(".")
    return parts[1] if len(parts) > 1 else parts[0]


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """`op` reads `aten.add.Tensor`. `args` pairs each name in its schema, or "", with a value."""

    name: str
    op: str
    args: tuple[tuple[str, Any], ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    handle: int | None = None
    metadata: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def base_op(self) -> str:
        """`add` for `aten.add.Tensor`."""
        return _base_of(self.op)

    def arg(self, name: str, default: Any = None) -> Any:
        for key, value in self.args:
            if key == name:
                return value
        return default


@dataclass(frozen=True, eq=False)
class Graph:
    """`outputs` holds a `Ref` or a literal for each result."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Any, ...]
    tensors: Mapping[str, TensorMeta]

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for value in node.inputs:
                found.setdefault(value, []).append(node)
        return found

    @cached_property
    def order(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    def cone(self, values: Any, known: Callable[[str], bool] = lambda _: False) -> list[Node]:
        """The nodes, in order, that compute `values` from the known ones."""
        needed: set[Node] = set()
        pending = list(values)
        while pending:
            value = pending.pop()
            node = self.producers.get(value)
            if node is not None and node not in needed and not known(value):
                needed.add(node)
                pending.extend(node.inputs)
        return sorted(needed, key=self.order.__getitem__)


@dataclass(frozen=True)
class UserInput:
    """An input that export fixed to a literal has that as `constant`."""

    name: str
    is_constant: bool = False
    constant: Any = None


@dataclass(frozen=True, eq=False)
class ExportedGraph:
    name: str
    graph: Graph
    user_inputs: tuple[UserInput, ...]
    user_outputs: tuple[Any, ...]
    # Placeholder -> name in the state dict, for parameters, buffers and constants.
    weight_names: Mapping[str, str]
    # Placeholder of a buffer or an input -> the value that is written back to it.
    mutations: Mapping[str, str]
    input_structure: Any
    load_weights: Callable[[], Mapping[str, Any]] = field(repr=False)
    load_example_inputs: Callable[[], Any] = field(repr=False)
    # What `capture(inside=True)` made the program return after the model's own outputs.
    exposed: tuple[Any, ...] = ()

    @cached_property
    def weights(self) -> dict[str, Any]:
        """By placeholder: a `StoredTensor`, or `Skipped`. A weight that the file lacks is left out."""
        stored = self.load_weights()
        return {holder: stored[name] for holder, name in self.weight_names.items() if name in stored}


@dataclass(frozen=True, eq=False)
class LoweredModule:
    """A module that was lowered before it was composed into the graph that calls it."""

    backend: str
    program: ExportedGraph


def refs_in(value: Any) -> Iterator[str]:
    if isinstance(value, Ref):
        yield value.name
    elif isinstance(value, tuple):
        for item in value:
            yield from refs_in(item)


def map_refs(value: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(value, Ref):
        return convert(value.name)
    return tuple(map_refs(item, convert) for item in value) if isinstance(value, tuple) else value


def make_node(
    name: str,
    op: str,
    args: tuple[tuple[str, Any], ...],
    outputs: tuple[str, ...],
    handle: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Node:
    inputs = tuple(dict.fromkeys(ref for _, value in args for ref in refs_in(value)))
    return Node(name, op, args, inputs, outputs, handle, metadata or {})
