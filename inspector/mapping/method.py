"""One method of a record, and how to describe a set of its nodes to the user."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from inspector.backends import backend_of
from inspector.formats.etrecord import MethodMaps, Record
from inspector.formats.program import Plan, Program
from inspector.formats.source import Source
from inspector.ir.control_flow import WRITE_BACK, is_glue
from inspector.ir.graph import CLAMPS, ExportedGraph, Node
from inspector.ir.origin import Origins, common_module, oldest_name
from inspector.mapping.folded_quantization import restore_quantization
from inspector.mapping.lifetimes import Lifetime, find_lifetimes
from inspector.mapping.program_flow import ProgramFlow

_LISTED_OPS = 3
# These move, relabel or requantize values. They are named only where nothing else is computed.
_MOVING = ("view", "permute", "expand", "squeeze", "clone", "alias", "dim_order", "_to_copy")
_QUANTIZING = ("quantize_", "qparams")


@dataclass(frozen=True)
class Description:
    edge_nodes: tuple[str, ...] = ()
    aten_nodes: tuple[str, ...] = ()
    debug_handles: tuple[int, ...] = ()
    op: str | None = None
    module: str | None = None
    source: str | None = None


class Method:
    def __init__(
        self, record: Record, name: str, program: Program | None = None, reports: Sequence[Source] = ()
    ) -> None:
        self.record = record
        self.name = name
        self.reports = reports
        self.plan: Plan | None = program.methods.get(name) if program else None
        self._recorded_maps = record.maps.get(name, MethodMaps({}, {}))
        delegates = self._recorded_maps.delegates.items()
        self._folding = [index for index, each in delegates if backend_of(each.backend).folds_quantization]

    @property
    def folds_quantization(self) -> bool:
        return bool(self._folding)

    @cached_property
    def program(self) -> ExportedGraph:
        """The last graph recorded, with the quantization that a backend's passes took out of it."""
        return self._restored[0] if self._folding else self.record.device_graph(self.name)

    @cached_property
    def maps(self) -> MethodMaps:
        return self._restored[1] if self._folding else self._recorded_maps

    @cached_property
    def _restored(self) -> tuple[ExportedGraph, MethodMaps]:
        last, edge = self.record.device_graph(self.name), self.record.stage_names(self.name)["edge"]
        return restore_quantization(
            last, self.record.graph(edge).graph, self._recorded_maps, self._folding, self.origins
        )

    @cached_property
    def aten_names(self) -> frozenset[str | None]:
        return frozenset(self.origins[node].aten_node for node in self.program.graph.nodes)

    def nodes_by_identifier(self, instruction: int, members: Sequence[Node]) -> dict[str, tuple[Node, ...]]:
        """The nodes that each of a delegate's own names covers, by its map or by its compiler's reports."""
        delegate = self.maps.delegates.get(instruction)
        if delegate is None:
            return {}
        keys: Mapping[str, Sequence[object]] = delegate.identifiers or self._reported[delegate.backend]
        by_key: dict[object, list[tuple[int, Node]]] = {}
        for index, node in enumerate(members if keys else ()):
            key = node.handle if delegate.identifiers else oldest_name(node)
            by_key.setdefault(key, []).append((index, node))
        return {
            name: tuple(node for _, node in sorted(each for k in set(listed) for each in by_key.get(k, [])))
            for name, listed in keys.items()
        }

    @cached_property
    def _reported(self) -> dict[str, Mapping[str, Sequence[str]]]:
        backends = {each.backend for each in self.maps.delegates.values()}
        return {name: backend_of(name).origins_in(self.reports) for name in backends}

    @cached_property
    def flow(self) -> ProgramFlow | None:
        return ProgramFlow(self.plan, self.maps) if self.plan else None

    @cached_property
    def lifetimes(self) -> list[Lifetime]:
        """Of the tensors in the program's memory plan."""
        counts = {index: delegate.output_count for index, delegate in self.maps.delegates.items()}
        return find_lifetimes(self.plan, counts) if self.plan else []

    @cached_property
    def lifetimes_by_producer(self) -> dict[int | None, list[Lifetime]]:
        found: dict[int | None, list[Lifetime]] = {}
        for each in self.lifetimes:
            found.setdefault(each.producer, []).append(each)
        return found

    @cached_property
    def origins(self) -> Origins:
        record = self.record
        return Origins(lambda: record.aten_graph(self.name), record.export_graph_id)

    def describe(self, nodes: Sequence[Node]) -> Description:
        """For several nodes, the module is the one that holds them all and the source is the last one's."""
        if (key := tuple(nodes)) not in self._descriptions:
            self._descriptions[key] = self._description_of(nodes)
        return self._descriptions[key]

    @cached_property
    def _descriptions(self) -> dict[tuple[Node, ...], Description]:
        """The rows of all runs share these, which saves time and memory in a long generation."""
        return {}

    def _description_of(self, nodes: Sequence[Node]) -> Description:
        real = [node for node in nodes if not is_glue(node)]
        if not real:
            return Description()
        leading = [self.origins[node] for node in computing_nodes(real)]
        ops = list(dict.fromkeys(origin.aten_op for origin in leading))
        more = f", +{len(ops) - _LISTED_OPS}" if len(ops) > _LISTED_OPS else ""
        if self.program.exposed:
            # An operator stays with its batch norm and its activation, and is the one to look at.
            leading = [each for each in leading if not _is_fused(each.aten_op)] or leading
        return Description(
            edge_nodes=tuple(node.name for node in real if node.op != WRITE_BACK),
            aten_nodes=tuple(dict.fromkeys(name for node in real if (name := self.origins[node].aten_node))),
            debug_handles=tuple(sorted({node.handle for node in real if node.handle is not None})),
            op="aten.copy_" if real[-1].op == WRITE_BACK else ", ".join(ops[:_LISTED_OPS]) + more,
            module=common_module([origin.module for origin in leading]),
            source=next((origin.source for origin in reversed(leading) if origin.source), None),
        )


def _is_fused(aten_op: str) -> bool:
    return aten_op.removeprefix("aten.") in CLAMPS or "batch_norm" in aten_op


def is_quantizing(node: Node) -> bool:
    return any(word in node.base_op for word in _QUANTIZING)


def computing_nodes(nodes: Sequence[Node]) -> Sequence[Node]:
    plain = [node for node in nodes if not is_quantizing(node)]
    return [node for node in plain if not any(word in node.base_op for word in _MOVING)] or plain or nodes


def methods_of(
    record: Record, program: Program | None = None, reports: Sequence[Source] = ()
) -> dict[str, Method]:
    return {name: Method(record, name, program, reports) for name in record.methods}
