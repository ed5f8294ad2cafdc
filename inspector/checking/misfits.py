"""Inputs that do not fit the exported program, and the dynamic sizes with which they would."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from inspector.device.failures.known import input_misfit
from inspector.device.failures.locate import Locator, described
from inspector.findings import Finding
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.program import Plan, PlannedTensor
from inspector.lowering.edge_failures import described_tensor

SIZE_REMEDIES = ("make_size_dynamic", "widen_bound")


def misfits(locator: Locator, run: CapturedRun) -> Iterator[Finding]:
    """The runtime's own rules, applied to every input at once. It stops at the first that breaks one."""
    plan = locator.plans[run.method]
    for position, (index, value) in enumerate(zip(plan.inputs, run.inputs, strict=False)):
        planned = plan.values[index]
        if (
            isinstance(planned, PlannedTensor)
            and torch.is_tensor(value)
            and (remedy := _remedy(planned, value))
        ):
            name = locator.input_name(run.method, position)
            yield input_misfit(name, described_tensor(value), described(planned), remedy)


def _remedy(planned: PlannedTensor, value: torch.Tensor) -> str | None:
    if str(value.dtype) != f"torch.{planned.dtype}" or value.dim() != len(planned.sizes):
        return "match_the_export"
    if planned.dynamic:
        return "widen_bound" if value.numel() > math.prod(planned.sizes) else None
    return None if tuple(value.shape) == planned.sizes else "make_size_dynamic"


def wider_shapes(
    program: ExportedProgram, plan: Plan, runs: Sequence[CapturedRun]
) -> tuple[tuple[Any, ...], str]:
    """The `dynamic_shapes` for flat, positional inputs that cover all the runs, and their source text."""
    names = [each.arg.name for each in program.graph_signature.input_specs if each.kind.name == "USER_INPUT"]
    examples = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
    bounds: list[dict[int, int] | None] = []
    for position, (name, index) in enumerate(zip(names, plan.inputs, strict=False)):
        planned = plan.values[index]
        if not isinstance(planned, PlannedTensor):
            bounds.append(None)
            continue
        shapes = [
            run.inputs[position].shape for run in runs if run.inputs[position].dim() == len(planned.sizes)
        ]
        is_symbolic = [not isinstance(each, int) for each in getattr(examples[name], "shape", ())]
        sizes = enumerate(zip(planned.sizes, *shapes, strict=True))
        bounds.append({axis: max(each) for axis, each in sizes if len(set(each)) > 1 or is_symbolic[axis]})
    dims = tuple(each and {axis: Dim.AUTO(max=top) for axis, top in each.items()} for each in bounds)
    texts = (
        "{" + ", ".join(f"{a}: torch.export.Dim.AUTO(max={top})" for a, top in each.items()) + "}"
        if each
        else "None"
        for each in bounds
    )
    return tuple(each or None for each in dims), f"dynamic_shapes = ({', '.join(texts)},)"
