"""Post-training quantization of exported programs, with a PT2E quantizer."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.backends import backend_named, known_backends
from inspector.backends.quantizers import SparingIntegers
from inspector.errors import InspectorError, summary
from inspector.findings import Cause, Finding, Phase, Severity, warning
from inspector.inputs.calls import Call
from inspector.lowering.places import at_node, operator_name, operators_in


def quantize(
    programs: Mapping[str, ExportedProgram],
    quantizer: Any,
    samples: Sequence[Call],
    repairs: list[Finding] | None = None,
) -> dict[str, nn.Module]:
    """`repairs` receives a finding where a quantizer that we patched differs from the stock one."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = resolved(quantizer, None)
    conversion = {}
    if missing := set(programs) - {each.method for each in samples}:
        raise InspectorError(f"There is no calibration sample for {min(missing)!r}. Add one.")
    # Copied together, so that what one method writes to a buffer the next one reads.
    modules = copy.deepcopy({name: each.module(check_guards=False) for name, each in programs.items()})
    observed = {}
    for name, module in modules.items():
        own = quantizer.make() if isinstance(quantizer, NamedQuantizer) else copy.deepcopy(quantizer)
        conversion = {key: each for b in known_backends() for key, each in b.conversion_for(own).items()}
        observed[name] = prepare_pt2e(module, own)
        if repairs is not None:
            repairs += _spared_integers(own, programs[name])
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
        converted = {name: convert_pt2e(each, **conversion) for name, each in observed.items()}
        # Folding constants runs the operators that write to a buffer.
        _restore(state)
    return converted


def quantize_or_explain(
    programs: Mapping[str, ExportedProgram],
    quantizer: Any,
    samples: Sequence[Call],
    repairs: list[Finding],
    go_on: bool,
) -> dict[str, nn.Module]:
    """Where the user's own quantizer fails, tries it again with the integer nodes left out."""
    try:
        return quantize(programs, quantizer, samples, repairs)
    except InspectorError:
        raise
    except Exception as error:
        spared: list[Finding] = []
        with contextlib.suppress(Exception):
            patched, found = copy.deepcopy(quantizer), list[Finding]()
            patched.transform_for_annotation = SparingIntegers(patched.transform_for_annotation)
            quantized = quantize(programs, patched, samples, found)
            spared = [replace(each.saying(tried=1), severity=Severity.FAULT) for each in found]
        if not spared:
            raise
        if not go_on:
            raise InspectorError(*spared, original=f"Quantization failed with {summary(error)}") from error
        repairs += spared
        return quantized


def _spared_integers(quantizer: Any, program: ExportedProgram) -> list[Finding]:
    transform = getattr(quantizer, "transform_for_annotation", None)
    if not isinstance(transform, SparingIntegers):
        return []
    spared = [each for each in operators_in(program) if each.name in transform.spared]
    if not spared:
        return []
    node = next(filter(_is_used_as_index, spared), spared[0])
    found = warning("needed_integers_spared", Cause.QUANTIZATION, op=operator_name(node))
    return [at_node(found.with_remedy("spare_integers", lines=transform.lines()), node, Phase.QUANTIZE)]


def _is_used_as_index(node: fx.Node) -> bool:
    pending, seen = [node], {node}
    while pending:
        for user in pending.pop().users.keys() - seen:
            if any(word in operator_name(user) for word in ("index", "embedding", "gather", "scatter")):
                return True
            seen.add(user)
            value = user.meta.get("val")
            pending += [user] if isinstance(value, torch.Tensor) and not value.is_floating_point() else []
    return False


def _restore(state: Sequence[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for buffer, initial in state:
        buffer.copy_(initial)


@dataclass(frozen=True)
class NamedQuantizer:
    scheme: str
    backend: str

    def make(self) -> Any:
        backend = backend_named(self.backend)
        backend.set_up()
        return backend.quantizers[self.scheme](self.backend.lower())


def resolved(quantizer: Any, backend: str | None) -> Any:
    """A scheme is the named backend's, if that has any. A backend's name means its first scheme."""
    if not isinstance(quantizer, str):
        return quantizer
    owners = {name: each for each in known_backends() if each.quantizers for name in each.names}
    if quantizer.lower() in owners:
        return NamedQuantizer(next(iter(owners[quantizer.lower()].quantizers)), quantizer)
    default = next(name for name, each in owners.items() if each.is_default_quantizer)
    owner = backend.lower() if backend and backend.lower() in owners else default
    if quantizer not in owners[owner].quantizers:
        raise InspectorError(
            f"There is no quantizer named {quantizer!r} for {owner}. Use "
            f"{' or '.join(owners[owner].quantizers)}, a backend's name, or pass your own."
        )
    return NamedQuantizer(quantizer, owner)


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
