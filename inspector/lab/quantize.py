"""Post-training quantization of exported programs, with a PT2E quantizer."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.backends import known_backends
from inspector.errors import InspectorError
from inspector.replay.calls import Call


def quantize(
    programs: Mapping[str, ExportedProgram], quantizer: Any, samples: Sequence[Call]
) -> dict[str, nn.Module]:
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    if isinstance(quantizer, str):
        quantizer = _named_quantizer(quantizer)
    if missing := set(programs) - {each.method for each in samples}:
        raise InspectorError(f"There is no calibration sample for {min(missing)!r}. Add one.")
    # Copied together, so that what one method writes to a buffer the next one reads.
    modules = copy.deepcopy({name: each.module() for name, each in programs.items()})
    observed = {name: prepare_pt2e(each, copy.deepcopy(quantizer)) for name, each in modules.items()}
    state = [
        (buffer, buffer.clone())
        for name, module in observed.items()
        for key, buffer in module.named_buffers()
        if key in programs[name].graph_signature.buffers
    ]
    with torch.no_grad():
        for sample in samples:
            observed[sample.method](*sample.args, **sample.kwargs)
        _restore(state)
        converted = {name: convert_pt2e(each) for name, each in observed.items()}
        # Folding constants runs the operators that write to a buffer.
        _restore(state)
    return converted


def _restore(state: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for buffer, initial in state:
        buffer.copy_(initial)


def _named_quantizer(name: str) -> Any:
    makers = {key: make for backend in known_backends() for key, make in backend.quantizers.items()}
    if name not in makers:
        raise InspectorError(
            f"There is no quantizer named {name!r}. Use {' or '.join(makers)}, or pass your own."
        )
    return makers[name]()


def dynamic_sizes(program: ExportedProgram) -> Any:
    """The `dynamic_shapes` that keep an exported program's sizes dynamic when it is exported again."""
    if not program.range_constraints:
        return None
    shapes = torch.export.ShapesCollection()
    holders = {node.name: node.meta.get("val") for node in program.graph.nodes}
    specs = [each for each in program.graph_signature.input_specs if each.kind.name == "USER_INPUT"]
    for spec, value in zip(specs, pytree.tree_leaves(program.example_inputs), strict=True):
        sizes = enumerate(getattr(holders[spec.arg.name], "shape", ()))
        ranges = {
            axis: size.node.shape_env.bound_sympy(size.node.expr)
            for axis, size in sizes
            if not isinstance(size, int)
        }
        if ranges:
            shapes[value] = {
                axis: torch.export.Dim.AUTO(
                    min=int(each.lower), max=int(each.upper) if each.upper.is_Integer else None
                )
                for axis, each in ranges.items()
            }
    return shapes
