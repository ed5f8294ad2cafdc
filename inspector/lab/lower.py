"""Exports and lowers a model to a program and its record."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from executorch.exir import to_edge_transform_and_lower
from torch.export import ExportedProgram

from inspector.formats.etrecord import CAPTURED_ATEN
from inspector.replay.inputs import flat_leaves

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Lowered:
    program: bytes
    record: bytes


def export_methods(
    models: Mapping[str, Any],
    examples: Mapping[str, Arguments],
    dynamic_shapes: Mapping[str, Any] | None = None,
) -> dict[str, ExportedProgram]:
    with torch.no_grad():
        return {
            name: model
            if isinstance(model, ExportedProgram)
            else torch.export.export(model, *examples[name], dynamic_shapes=(dynamic_shapes or {}).get(name))
            for name, model in models.items()
        }


def lower(
    programs: Mapping[str, ExportedProgram],
    partitioner: Any = None,
    transform_passes: Any = None,
    backend_config: Any = None,
) -> Lowered:
    partitioners = (
        partitioner if partitioner is None or isinstance(partitioner, list | dict) else [partitioner]
    )
    with torch.no_grad():
        edge = to_edge_transform_and_lower(
            dict(programs),
            transform_passes=transform_passes,
            partitioner=partitioners,
            generate_etrecord=True,
        )
        manager = edge.to_executorch(backend_config)
    record = manager.get_etrecord()
    # ExecuTorch keeps the ATen graph of `forward` alone.
    others = {f"{CAPTURED_ATEN}/{name}": each for name, each in programs.items() if name != "forward"}
    record.graph_map = {**(record.graph_map or {}), **others}
    if "forward" in programs and programs["forward"].example_inputs:
        record.update_representative_inputs(flat_leaves(programs["forward"].example_inputs))
    content = io.BytesIO()
    record.save(content)
    return Lowered(manager.buffer, content.getvalue())
