"""The names by which users call a record's graphs. Needs no torch."""

from __future__ import annotations

from collections.abc import Mapping

from inspector.diff.overview import FLOAT
from inspector.errors import InspectorError
from inspector.mapping.method import Method


def stage_graphs(method: Method) -> dict[str, str]:
    """The stages that the record has of "float", "aten", "edge" and "transformed", with their graphs."""
    name = f"{FLOAT}/{method.name}"
    return ({FLOAT: name} if name in method.record.graph_names else {}) | method.record.stage_names(
        method.name
    )


def graph_name(method: Method, label: str) -> str:
    """`label` is a stage, or the name of a graph with or without its `/method`."""
    record, stages = method.record, stage_graphs(method)
    for name in (stages.get(label), f"{label}/{method.name}", label):
        if name in record.graph_names:
            return str(name)
    extra = [
        name.removesuffix(f"/{method.name}") for name in record.graph_names if name not in stages.values()
    ]
    raise InspectorError(
        f"{record.name} has no graph {label!r} of {method.name!r}. It has: {', '.join([*stages, *extra])}."
    )


def method_named(methods: Mapping[str, Method], name: str | None) -> Method:
    """Without a name, the only method or else `forward`."""
    name = name or (next(iter(methods)) if len(methods) == 1 else "forward")
    if name not in methods:
        raise InspectorError(
            f"The record has no method {name!r}. Pass --method, or method= in Python, with one of: "
            f"{', '.join(methods)}."
        )
    return methods[name]
