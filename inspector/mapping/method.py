"""One method of a record, and how to describe a set of its nodes to the user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from inspector.formats.etrecord import MethodMaps, Record
from inspector.formats.program import Plan, Program
from inspector.ir.control_flow import WRITE_BACK, is_glue
from inspector.ir.graph import ExportedGraph, Node
from inspector.ir.origin import Origins, common_module
from inspector.mapping.lifetimes import Lifetime, find_lifetimes
from inspector.mapping.program_flow import ProgramFlow

_LISTED_OPS = 3
# These move, relabel or requantize values. They are named only where nothing else is computed.
_PLUMBING = ("view", "permute", "expand", "squeeze", "clone", "alias", "quantize", "qparams", "dim_order")


@dataclass(frozen=True)
class Description:
    edge_nodes: tuple[str, ...] = ()
    aten_nodes: tuple[str, ...] = ()
    debug_handles: tuple[int, ...] = ()
    op: str | None = None
    module: str | None = None
    source: str | None = None


class Method:
    def __init__(self, record: Record, name: str, program: Program | None = None) -> None:
        self.record = record
        self.name = name
        self.maps = record.maps.get(name, MethodMaps({}, {}))
        self.plan: Plan | None = program.methods.get(name) if program else None

    @cached_property
    def program(self) -> ExportedGraph:
        """The last graph recorded."""
        return self.record.device_graph(self.name)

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
        real = [node for node in nodes if not is_glue(node)]
        if not real:
            return Description()
        leading = [self.origins[node] for node in computing_nodes(real)]
        ops = list(dict.fromkeys(origin.aten_op for origin in leading))
        more = f", +{len(ops) - _LISTED_OPS}" if len(ops) > _LISTED_OPS else ""
        return Description(
            edge_nodes=tuple(node.name for node in real if node.op != WRITE_BACK),
            aten_nodes=tuple(dict.fromkeys(name for node in real if (name := self.origins[node].aten_node))),
            debug_handles=tuple(sorted({node.handle for node in real if node.handle is not None})),
            op="aten.copy_" if real[-1].op == WRITE_BACK else ", ".join(ops[:_LISTED_OPS]) + more,
            module=common_module([origin.module for origin in leading]),
            source=next((origin.source for origin in reversed(leading) if origin.source), None),
        )


def computing_nodes(nodes: Sequence[Node]) -> Sequence[Node]:
    return [node for node in nodes if not any(word in node.base_op for word in _PLUMBING)] or nodes


def methods_of(record: Record, program: Program | None = None) -> dict[str, Method]:
    return {name: Method(record, name, program) for name in record.methods}
