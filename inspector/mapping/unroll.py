"""Flattens a graph to what was executed: branches taken, loop iterations, lowered modules.

Instructions inside `cond`, `map` and `scan` have no handles. They and their nodes get a negative key in
place of one, which counts the jumps before them, so that both can be matched like any others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inspector.formats.etrecord import MethodMaps
from inspector.ir.control_flow import (
    CALL_DELEGATE,
    COND,
    GLUE,
    MAP,
    SCAN,
    STACK,
    WRITE_BACK,
    is_unknown_construct,
)
from inspector.ir.graph import (
    ExportedGraph,
    Graph,
    LoweredModule,
    Node,
    Ref,
    TensorMeta,
    make_node,
    map_refs,
)
from inspector.ir.writes import written_by


@dataclass(frozen=True, eq=False)
class Unrolled:
    program: ExportedGraph
    # The key under which a node's instruction is found, where that is not the node's handle.
    keys: Mapping[Node, int]
    # Nodes of a module that was lowered beforehand, and the instruction that calls it.
    pinned: Mapping[Node, int]


class TraceMismatchError(Exception):
    """The jumps that were executed do not fit the graph's control flow."""


class UnknownConstructError(Exception):
    """We cannot tell which of the executed jumps belong to this node, so nothing after it can be placed."""

    def __init__(self, node: Node) -> None:
        self.node = node


def segment_key(jumps_before: int) -> int:
    return -1 - jumps_before


def unroll(
    program: ExportedGraph, maps: MethodMaps, jumps: Sequence[int] | None = None, *, static: bool = False
) -> Unrolled:
    """`jumps` gives for each executed jump how far it went: 1 where it fell through.

    With `static`, each body appears once, as in the program. With neither, control flow stays whole.
    """
    return _Unroller(program, maps, jumps, static).run()


class _Unroller:
    def __init__(self, program: ExportedGraph, maps: MethodMaps, jumps: Sequence[int] | None, static: bool):
        self._program = program
        self._jumps: Iterator[int] | None = None if jumps is None else iter(jumps)
        self._static = static
        self._jumps_taken = 0
        self._unclaimed = {index: (d.backend, maps.handles[index]) for index, d in maps.delegates.items()}
        self._mapped = {handle for handles in maps.handles.values() for handle in handles}
        self._nodes: list[Node] = []
        self._tensors = dict(program.graph.tensors)
        self._keys: dict[Node, int] = {}
        self._pinned: dict[Node, int] = {}
        self._lowered: dict[str, ExportedGraph] = {}

    def run(self) -> Unrolled:
        program = self._program
        for node in program.graph.nodes:
            self._add(node, in_body=False)
        mutations = {}
        for holder, value in program.mutations.items():
            mutations[holder] = written = f"{holder}.written"
            origin = program.graph.producers.get(value)
            node = make_node(
                written, WRITE_BACK, (("", Ref(value)),), (written,), None, origin.metadata if origin else {}
            )
            self._nodes.append(node)
            self._keys[node] = segment_key(self._jumps_taken)
            if value in self._tensors:
                self._tensors[written] = self._tensors[value]
        inner = [prefix + name for prefix, each in self._lowered.items() for name in each.weight_names]
        outputs = (*map(Ref, mutations.values()), *program.user_outputs, *program.exposed)
        flat = replace(
            program,
            graph=Graph((*program.graph.inputs, *inner), tuple(self._nodes), outputs, self._tensors),
            mutations=mutations,
            weight_names={**program.weight_names, **{name: name for name in inner}},
            load_weights=self._all_weights,
        )
        return Unrolled(flat, self._keys, self._pinned)

    def _all_weights(self) -> dict[str, Any]:
        own = {self._program.weight_names[holder]: each for holder, each in self._program.weights.items()}
        lowered = self._lowered.items()
        return own | {
            prefix + name: weight for prefix, each in lowered for name, weight in each.weights.items()
        }

    def _add(self, node: Node, *, in_body: bool) -> None:
        follows_flow = self._static or self._jumps is not None
        try:
            if node.op == CALL_DELEGATE:
                return self._add_lowered(node, in_body)
            if node.op in (COND, MAP, SCAN) and follows_flow:
                return self._add_cond(node) if node.op == COND else self._add_loop(node)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise TraceMismatchError(f"{node.name} has unexpected arguments") from error
        if self._jumps is not None and is_unknown_construct(node):
            raise UnknownConstructError(node)
        self._nodes.append(node)
        # Unwrapping an operator, and fusing an embedding, make a node that has no handle.
        is_remade = node.handle not in self._mapped and (written_by(node) or node.base_op == "embedding")
        if in_body or is_remade:
            self._keys[node] = segment_key(self._jumps_taken)
        return None

    def _add_cond(self, node: Node) -> None:
        _, when_true, when_false, operands = (value for _, value in node.args)
        is_true = self._next_jump() == 1
        results: tuple[Any, ...] = ()
        if is_true:
            results = self._add_body(when_true, f"{node.name}.true.", operands)
            self._next_jump()
        if not is_true or self._static:
            results = self._add_body(when_false, f"{node.name}.false.", operands)
        self._connect(node, results)

    def _add_loop(self, node: Node) -> None:
        """A `map` is a `scan` that carries nothing from one iteration to the next."""
        body, *initial, sliced, shared = (value for _, value in node.args)
        carried = self._add_carried(node, f"{node.name}.initial.", initial[0] if initial else ())
        count = len(carried)
        iterations: list[tuple[Any, ...]] = []
        while not iterations or self._next_jump() <= 0:
            prefix = f"{node.name}.{len(iterations)}."
            rows = []
            for position, whole in enumerate(sliced):
                args = (("self", whole), ("dim", 0), ("index", len(iterations)))
                meta = body.tensors.get(body.inputs[count + position])
                rows.append(
                    self._add_step(node, f"{prefix}row_{position}", "aten.select_copy.int", args, meta)
                )
            results = self._add_body(body, prefix, (*carried, *rows, *shared))
            carried = self._add_carried(node, prefix, results[:count])
            iterations.append(results[count:])
        for output, value in zip(node.outputs[:count], carried, strict=True):
            self._nodes.append(make_node(output, GLUE, (("", value),), (output,), None, node.metadata))
        for output, parts in zip(node.outputs[count:], zip(*iterations, strict=True), strict=True):
            self._nodes.append(make_node(output, STACK, (("", parts),), (output,), None, node.metadata))

    def _add_carried(self, loop: Node, prefix: str, values: Sequence[Any]) -> list[Ref]:
        """The program copies each carried value to a place of its own."""
        return [
            self._add_step(
                loop, f"{prefix}carried_{n}", WRITE_BACK, (("", value),), self._tensors.get(loop.outputs[n])
            )
            for n, value in enumerate(values)
        ]

    def _add_step(self, loop: Node, name: str, op: str, args: Any, meta: TensorMeta | None) -> Ref:
        """A node for an instruction that the emitter adds to run a loop."""
        self._add(make_node(name, op, args, (name,), loop.handle, loop.metadata), in_body=True)
        if meta is not None:
            self._tensors[name] = meta
        return Ref(name)

    def _add_lowered(self, node: Node, in_body: bool) -> None:
        lowered: LoweredModule = node.args[0][1]
        inner, prefix = lowered.program, f"{node.name}."
        self._lowered[prefix] = inner
        given = dict(zip((i.name for i in inner.user_inputs), (v for _, v in node.args[1:]), strict=True))
        operands = [given.get(name, Ref(prefix + name)) for name in inner.graph.inputs]
        instruction = None if in_body else self._claim(lowered)
        first = len(self._nodes)
        results = self._add_body(inner.graph, prefix, operands)
        for member in self._nodes[first:]:
            if instruction is not None:
                self._pinned[member] = instruction
            elif not in_body and node.handle is not None and member in self._keys:
                # A partitioner took the call itself, so the call's handle stands for all inside it.
                self._keys[member] = node.handle
        self._connect(node, results[len(results) - len(node.outputs) :])
        if instruction is not None:
            self._pinned.update(
                dict.fromkeys(self._nodes[len(self._nodes) - len(node.outputs) :], instruction)
            )

    def _claim(self, lowered: LoweredModule) -> int | None:
        # A lowered module numbers its handles by itself, so they can repeat those of the graph around it.
        own = {node.handle for node in lowered.program.graph.nodes} - {None}
        for index, (backend, handles) in self._unclaimed.items():
            if backend == lowered.backend and own <= set(handles):
                del self._unclaimed[index]
                return index
        return None

    def _add_body(self, body: Graph, prefix: str, operands: Sequence[Any]) -> tuple[Any, ...]:
        given = dict(zip(body.inputs, operands, strict=True))

        def rename(name: str) -> Any:
            return given[name] if name in given else Ref(prefix + name)

        self._tensors.update({prefix + name: meta for name, meta in body.tensors.items()})
        for node in body.nodes:
            args = tuple((name, map_refs(value, rename)) for name, value in node.args)
            outputs = tuple(prefix + name for name in node.outputs)
            self._add(
                make_node(prefix + node.name, node.op, args, outputs, node.handle, node.metadata),
                in_body=True,
            )
        return tuple(map_refs(body.outputs, rename))

    def _connect(self, node: Node, results: Sequence[Any]) -> None:
        for output, result in zip(node.outputs, results, strict=True):
            self._nodes.append(make_node(output, GLUE, (("", result),), (output,), None, node.metadata))

    def _next_jump(self) -> int:
        self._jumps_taken += 1
        if self._jumps is None:
            return 1
        # A run that failed midway has no more jumps; what follows is never compared.
        return next(self._jumps, 1)
