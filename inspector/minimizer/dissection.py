"""One run of a program as plain nodes with their reference values, grouped into the units of the search."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.fx.traceback import NodeSource
from torch.utils import _pytree as pytree

from inspector.diff.options import matches
from inspector.ir.graph import Graph, Node, Ref, TensorMeta
from inspector.ir.origin import Origin
from inspector.lowering.rebuild import PROVENANCE, Builder, copied, root_name
from inspector.lowering.subjects import Label, Subject
from inspector.lowering.units import (
    Unit,
    before_rounding,
    leaves,
    stays_hidden,
    units_of,
    with_shared_dequantizers,
)
from inspector.numerics.ties import picks_positions
from inspector.replay.evaluate import Evaluator
from inspector.replay.from_torch import argument_of, node_of, origin_of
from inspector.replay.missing import Missing
from inspector.replay.operators import UnknownOperatorError, find_operator, is_random
from inspector.replay.tensors import dtype_name

_CONTROL_FLOW = "control_flow"


@dataclass(frozen=True)
class Cut:
    nodes: list[Node]
    inputs: list[str]
    outputs: list[str]


class Dissection:
    """`state` holds the mutable buffers by name. They are read from it, and written back for the next run.

    `as_integers` says whether the backend's programs can take and return a quantize node's integers.
    """

    def __init__(self, subject: Subject, state: dict[str, torch.Tensor], as_integers: bool) -> None:
        self.subject, self._as_integers = subject, as_integers
        program = subject.functional if as_integers else with_shared_dequantizers(subject.functional)
        self.weights: dict[str, tuple[str, torch.Tensor]] = {}
        self.values: dict[str, Any] = {}
        self._fx: dict[Node, fx.Node] = {}
        self.is_fresh = not state
        self.is_stateful = bool(program.graph_signature.buffers_to_mutate)
        interpreter = fx.Interpreter(program.graph_module, garbage_collect_values=False)
        with torch.no_grad():
            results = interpreter.run(*self._arguments(program, state))
        self._results = interpreter.env
        specs = list(zip(program.graph_signature.output_specs, results, strict=True))
        state |= {spec.target: each for spec, each in specs if spec.kind.name == "BUFFER_MUTATION"}
        self.graph = self._graph(program)
        returned = [spec.arg.name for spec, _ in specs if spec.kind.name == "USER_OUTPUT"]
        self.returned = [self._aliases.get(name, name) for name in returned]
        self.evaluator = Evaluator({n.op: each.target for n, each in self._fx.items() if _is_foreign(n)})  # type: ignore[misc]
        self._keeps_channels_last = any(
            _is_channels_last(self.values[name]) for name in self.graph.inputs
        ) or any(
            "channels_last" in getattr(node.arg("memory_format"), "name", "") for node in self.graph.nodes
        )
        self.units = units_of(self.graph, self.weights, as_integers)

    def _arguments(self, program: ExportedProgram, state: dict[str, torch.Tensor]) -> list[Any]:
        signature, inputs, arguments = program.graph_signature, iter(self.subject.inputs), []
        stored = {**program.state_dict, **program.constants}
        mutable = {*signature.buffers_to_mutate.values(), *state}
        for spec in signature.input_specs:
            name = spec.target or ""
            if spec.kind.name == "USER_INPUT":
                arguments.append(copied(next(inputs)))
                continue
            arguments.append(state.get(name, stored[name]))
            if name not in mutable:
                self.weights[spec.arg.name] = name, arguments[-1]
        return arguments

    def _graph(self, program: ExportedProgram) -> Graph:
        """Sizes and other numbers become the literals that they were in this run."""
        self._aliases: dict[str, str] = {}
        nodes, inputs = [], []
        for each in program.graph.nodes:
            result = self._results.get(each)
            if each.target is operator.getitem:
                self._aliases[each.name] = f"{each.args[0].name}[{each.args[1]}]"
                continue
            named = (
                {f"{each.name}[{i}]": item for i, item in enumerate(result)}
                if isinstance(result, tuple | list)
                else {each.name: result}
            )
            if each.op == "output" or not any(isinstance(item, torch.Tensor) for item in named.values()):
                continue
            self.values |= named
            if each.op == "call_function":
                nodes.append(self._node(each, tuple(named)))
                self._fx[nodes[-1]] = each
            else:
                inputs.append(each.name)
        tensors = {name: each for name, each in self.values.items() if isinstance(each, torch.Tensor)}
        metas = {name: TensorMeta(dtype_name(each), tuple(each.shape)) for name, each in tensors.items()}
        outputs = argument_of(program.graph.output_node().args[0], self._reference)
        whole = Graph(tuple(inputs), tuple(nodes), outputs, metas)
        return replace(whole, nodes=tuple(whole.cone(each.name for each in outputs if isinstance(each, Ref))))

    def _node(self, fx_node: fx.Node, outputs: tuple[str, ...]) -> Node:
        node = node_of(fx_node, outputs, self._reference)
        if isinstance(fx_node.target, torch._ops.OpOverload):
            return node
        # Its bodies stay torch's modules, so it needs a name under which the evaluator calls torch.
        return replace(node, op=f"{_CONTROL_FLOW}.{node.op.rpartition('.')[2]}.default")

    def _reference(self, node: fx.Node) -> Any:
        result = self._results[node]
        return Ref(self._aliases.get(node.name, node.name)) if isinstance(result, torch.Tensor) else result

    def cut(self, units: Iterable[Unit], exposed: Iterable[Unit] = ()) -> Cut:
        units = list(units)
        members = {node for unit in units for node in unit.nodes}
        nodes = sorted(members, key=self.graph.order.__getitem__)
        made = {value for node in nodes for value in node.outputs}
        read = dict.fromkeys(value for node in nodes for value in node.inputs)
        # `topk` and the like may break ties either way, so their results are always exposed.
        shown = {*exposed, *(unit for unit in units if any(map(picks_positions, unit.operators)))}
        wanted = {
            value for unit in self.units if unit not in units for node in unit.nodes for value in node.inputs
        }
        return Cut(
            nodes,
            [value for value in read if value not in made and value not in self.weights],
            [
                value
                for unit in units
                for value in unit.outputs
                if unit in shown or value in wanted or leaves(self.graph, value, members)
            ],
        )

    def read_as(self, value: str) -> str:
        """The input through which a later subgraph gets a unit's result. It may quantize that anew."""
        return value if self._as_integers else before_rounding(self.graph, value)

    def export(self, cut: Cut) -> ExportedProgram:
        def meta_of(node: Node) -> dict[str, Any]:
            original = self._fx[node]
            kept = {key: each for key, each in original.meta.items() if key in PROVENANCE}
            return kept | {"from_node": [NodeSource(original)]}

        builder = Builder(lambda node: self._fx[node].target, meta_of, self.weights)
        inputs = {name: self.as_on_device(self.values[name]) for name in cut.inputs}
        return builder.export(cut.nodes, inputs, [Ref(name) for name in cut.outputs])[0]

    def as_on_device(self, tensor: torch.Tensor) -> torch.Tensor:
        """In torch a permuted view can look channels-last. A device copies it."""
        keeps = self._keeps_channels_last and _is_channels_last(tensor)
        return tensor.detach().clone(memory_format=torch.channels_last if keeps else torch.contiguous_format)

    def label(self, node: Node) -> Label:
        return self.subject.labels.get(node.name, Label(node.name, node.name))

    def origin(self, node: Node) -> Origin:
        return self.label(node).origin or origin_of(self._fx[node])

    def names(self, units: Iterable[Unit]) -> list[str]:
        return list(dict.fromkeys(self.label(node).name for unit in units for node in unit.operators))

    def roots(self, units: Iterable[Unit]) -> list[str]:
        return [root_name(self._fx[node]) for unit in units for node in unit.operators]

    def matches(self, unit: Unit, pattern: str) -> bool:
        origins = [self.origin(node) for node in unit.operators]
        described = [name for each in origins for name in (each.aten_op, each.module)]
        return matches(pattern, [*self.names([unit]), *described])

    def is_random(self, unit: Unit) -> bool:
        results = [self.evaluator.node(n, self.values.get) for n in unit.operators if is_random(n.op)]
        return any(isinstance(each, Missing) and each.unknowable for each in pytree.tree_leaves(results))

    def stays_hidden(self, unit: Unit) -> bool:
        return stays_hidden(unit, self._fx[unit.operators[-1]].target)


def _is_channels_last(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()


def _is_foreign(node: Node) -> bool:
    try:
        find_operator(node.op, {})
    except UnknownOperatorError:
        return True
    return False
