"""Reads `debug.json`, which Arm's backends write on request, and Vela's estimates for each layer."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inspector.backends.record import Estimate, Partitions
from inspector.formats.compiler_reports import LAYER_ESTIMATES, OPERATOR_ORIGINS, is_report, text_of
from inspector.formats.source import Source
from inspector.ir.graph import Node
from inspector.ir.origin import oldest_name

_LAYERS_SUFFIX, _OPERATORS_SUFFIX = "per-layer.csv", "debug.json"
_PRODUCTS = ("convolution", "linear", "addmm", "mm")


@dataclass(frozen=True)
class _Operator:
    name: str
    # As in `depthwiseconv2d`.
    kind: str
    origin: str | None


def _operators(report: Source) -> Iterator[_Operator]:
    with text_of(report) as text:
        for entry in json.loads(text):
            trace, tosa = entry["torch_info"].get("node_trace"), entry["tosa_info"]
            origin = str(trace[-1]["name"]) if trace and isinstance(trace, list) else None
            kind = tosa["operator_name"].removeprefix("Op.").replace("_", "").lower()
            yield _Operator(str(tosa["node_name"]), kind, origin)


def origins_in(reports: Sequence[Source]) -> dict[str, list[str]]:
    operators = [op for each in reports if is_report(each, OPERATOR_ORIGINS) for op in _operators(each)]
    # A transposition belongs to the node that needs it, and may hold that node's input.
    return {each.name: [each.origin] for each in operators if each.origin and each.kind != "transpose"}


def estimates_in(reports: Sequence[Source], partitions: Partitions) -> Iterator[Estimate]:
    """A report does not say which partition it describes, so its layers have to tell."""
    graphs = {each.file_name: each for each in reports if is_report(each, OPERATOR_ORIGINS)}
    for report in (each for each in reports if is_report(each, LAYER_ESTIMATES)):
        own = report.file_name.removesuffix(_LAYERS_SUFFIX) + _OPERATORS_SUFFIX
        graph = graphs.get(own) or graphs.get(_OPERATORS_SUFFIX)
        with text_of(report) as text:
            layers = list(csv.DictReader(text.splitlines()))
            places = (
                _by_origin(layers, list(_operators(graph)), partitions)
                if graph
                else _by_order(layers, partitions)
            )
            for layer, (instruction, nodes) in zip(layers, places, strict=True):
                cycles, macs, sram = (
                    float(layer[key]) for key in ("Op Cycles", "MAC Count", "Staging Usage")
                )
                yield Estimate(instruction, layer["NNG Operator"], nodes, cycles, macs, sram)


_Place = tuple[int | None, Sequence[Node]]


def _by_origin(
    layers: Sequence[Mapping[str, str]],
    operators: Sequence[_Operator],
    partitions: Partitions,
) -> Iterator[_Place]:
    made_from: dict[str | None, dict[int, list[Node]]] = {}
    for instruction, nodes in partitions.items():
        for node in nodes:
            made_from.setdefault(oldest_name(node), {}).setdefault(instruction, []).append(node)
    positions = {each.name: position for position, each in enumerate(operators)}
    for layer in layers:
        # A layer has the name of the last operator that was fused into it, and the kind of the first.
        position, kind = positions.get(layer["Name"], -1), layer["Original Operator"].lower()
        while position > 0 and operators[position].kind in ("reshape", "rescale", "clamp", "transpose"):
            if operators[position].kind.startswith(kind):
                break
            position -= 1
        if position >= 0 and not operators[position].kind.startswith(kind):
            position = positions[layer["Name"]]
        found = made_from.get(operators[position].origin, {}) if position >= 0 else {}
        # A node's quantization may lie in the partition before its own.
        yield max(found.items(), key=lambda each: len(each[1]), default=(None, []))


def _by_order(layers: Sequence[Mapping[str, str]], partitions: Partitions) -> Iterator[_Place]:
    """Without `debug.json`, only convolutions are placed, where one partition has as many as the report."""
    is_product = [layer["Original Operator"].endswith("Conv2D") for layer in layers]
    products = {at: [node for node in nodes if node.base_op in _PRODUCTS] for at, nodes in partitions.items()}
    fitting = [at for at, nodes in products.items() if len(nodes) == sum(is_product)]
    instruction = fitting[0] if len(fitting) == 1 else None
    remaining = iter(products[instruction] if instruction is not None else ())
    for each in is_product:
        yield instruction, [next(remaining)] if each and instruction is not None else []
