"""Why exported programs do not lower, from the graph: ExecuTorch's own message names one operator at most."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from inspector.device.failures.needs import library_of
from inspector.errors import summary
from inspector.findings import Cause, Finding, Phase, fault, merged_by_line
from inspector.ir.graph import TensorMeta
from inspector.lowering.places import at_node, operator_name, operators_in, written_operator
from inspector.lowering.repairs import exported_in_training


def lowering_blockers(
    programs: Mapping[str, ExportedProgram], lower_unchecked: Callable[[], Any], error: Exception
) -> tuple[Finding, ...]:
    """`lower_unchecked` gives the edge programs with ExecuTorch's checks off. Empty if they show no cause."""
    message = summary(error)
    if "0 in strides" in message:
        return merged_by_line(each for program in programs.values() for each in _expanded_inputs(program))
    if not re.search("SpecViolationError|out variant", message):
        return ()
    found: list[Finding] = []
    # Whatever stops this second attempt, the first error is still there to report.
    with contextlib.suppress(Exception):
        edge = lower_unchecked()
        for name, program in programs.items():
            found += _blocking_nodes(edge.exported_program(name), program)
    return merged_by_line(found)


def _expanded_inputs(program: ExportedProgram) -> Iterator[Finding]:
    for node in program.graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        if torch.is_tensor(value) and any(isinstance(each, int) and each == 0 for each in value.stride()):
            found = fault("zero_strides", Cause.EXPORT, input=node.name).with_remedy("make_contiguous")
            yield found.at(Phase.LOWER).about(names=[node.name])


def _blocking_nodes(edge: ExportedProgram, aten: ExportedProgram) -> Iterator[Finding]:
    from executorch.exir.dialects.edge._ops import EdgeOpOverload
    from executorch.exir.verification.verifier import EXIREdgeDialectVerifier

    verifier = EXIREdgeDialectVerifier()
    for node in operators_in(edge):
        if not isinstance(node.target, EdgeOpOverload):
            continue
        op, inner = written_operator(node), operator_name(node)
        if inner == "aten._native_batch_norm_legit_functional":
            yield from (each.at(Phase.LOWER) for each in exported_in_training(aten, True))
            continue
        kernel = _out_variant(node)
        if _raises(verifier.check_valid_edge_op, node.target):
            found = fault(
                "not_core" if op == inner else "not_core_inside", Cause.UNSUPPORTED, op=op, inner=inner
            )
            remedy = "allow_operator" if kernel and library_of(kernel) else "replace_operator"
            found = found.with_remedy(remedy, overload=str(node.target._op))
        elif kernel is None and not inner.startswith(("aten._assert", "aten.sym_", "aten._local_scalar")):
            found = fault("no_out_variant", Cause.UNSUPPORTED, op=op).with_remedy("define_out_variant")
        elif operands := _refused_operands(node):
            found = fault("edge_dtype", Cause.UNSUPPORTED, op=op, operands=operands).with_remedy(
                "cast_before"
            )
        else:
            continue
        yield at_node(found, node, Phase.LOWER)


def _raises(function: Callable[[Any], Any], argument: Any) -> bool:
    try:
        function(argument)
    except Exception:
        return True
    return False


def _out_variant(node: fx.Node) -> str | None:
    target: Any = node.target
    try:
        schema = target.to_out_variant()._schema
    except RuntimeError:
        return None
    return f"{schema.name}.{schema.overload_name}"


def _refused_operands(node: fx.Node) -> tuple[str, ...]:
    """Empty where the edge dialect allows the node's dtypes."""
    from executorch.exir.verification.arg_validator import EdgeOpArgValidator

    values = [each.meta.get("val") for each in node.all_input_nodes]
    validator = EdgeOpArgValidator(node.graph.owning_module)
    validator.env = dict(zip(node.all_input_nodes, values, strict=True))
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    with (
        contextlib.suppress(Exception),
        getattr(next(iter(tensors), None), "fake_mode", contextlib.nullcontext()),
    ):
        validator.run_node(node)
    return tuple(map(described_tensor, tensors)) if validator.violating_ops else ()


def described_tensor(tensor: torch.Tensor) -> str:
    sizes = tuple(each if isinstance(each, int) else None for each in tensor.shape)
    return str(TensorMeta(str(tensor.dtype).removeprefix("torch."), sizes))


def unrecordable_floats(programs: Mapping[str, ExportedProgram]) -> tuple[Finding, ...]:
    """ExecuTorch's serializer knows symbolic integers and booleans, but no symbolic floats."""
    found = fault("record_unwritable", Cause.UNSUPPORTED).with_remedy("keep_as_tensor")
    return merged_by_line(
        at_node(found, node, Phase.LOWER)
        for program in programs.values()
        for node in operators_in(program)
        if isinstance(node.meta.get("val"), torch.SymFloat) and operator_name(node).startswith("aten.")
    )
