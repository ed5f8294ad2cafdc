"""What we changed in our copy of the model that the user's own script has to change too.

Only a repair that made a difference is a finding. Each holds plain data, so that a capture can store it.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec, module_from_spec
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.errors import summary
from inspector.findings import Cause, Finding, Phase, fault, warning
from inspector.inputs.calls import Call
from inspector.lowering.calls import converted
from inspector.lowering.places import arguments_of, at_node, line_that_raised, operator_name, operators_in

QUANTIZED_KERNELS = "executorch.kernels.quantized"
_EVAL = ("model.eval()",)


def depends_on_mode(node: fx.Node) -> bool:
    """Whether the node drops values, or updates running statistics, when its flag says training."""
    given = arguments_of(node)
    is_active = given.get("p") or given.get("dropout") or given.get("running_mean") is not None
    return bool(is_active) and ("train" in given or "training" in given)


def is_in_training_mode(node: fx.Node) -> bool:
    given = arguments_of(node)
    is_set = depends_on_mode(node) and (given.get("train") or given.get("training"))
    return bool(is_set or given.get("dropout_p"))


def exported_in_training(program: ExportedProgram, is_users_own: bool) -> Iterator[Finding]:
    """Operators that still behave as in training. We exported a module after `eval()`, so it ignores that."""
    for node in filter(is_in_training_mode, operators_in(program)):
        if is_users_own:
            found = fault("exported_in_training", Cause.EXPORT, op=operator_name(node))
            yield at_node(found.with_remedy("call_eval", lines=_EVAL), node, Phase.EXPORT)
            return
        found = warning("ignores_eval", Cause.EXPORT, op=operator_name(node))
        yield at_node(found.with_remedy("pass_training_flag"), node, Phase.EXPORT)


def needed_eval(
    model: nn.Module, program: ExportedProgram, make_twin: Callable[[], nn.Module], call: Call
) -> Iterator[Finding]:
    """`make_twin` gives a copy in evaluation mode that may be changed."""
    training = {name for name, each in model.named_modules() if each.training}
    if not training:
        return
    found = warning("needed_eval", Cause.EXPORT).with_remedy("call_eval", lines=_EVAL).at(Phase.EXPORT)
    for node in operators_in(program):
        if depends_on_mode(node) and not is_in_training_mode(node):
            placed = at_node(found, node)
            if placed["module"] in training:
                yield placed
                return
    # The model's own code may read `self.training`, which leaves no trace in the graph.
    as_given = make_twin()
    for name, each in as_given.named_modules():
        each.training = name in training
    if not _are_equal(_outputs(as_given, call), _outputs(make_twin(), call)):
        yield found


def _outputs(module: nn.Module, call: Call) -> list[Any] | None:
    call = converted(call)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            return list(pytree.tree_leaves(module(*call.args, **call.kwargs)))
        except Exception:
            return None


def _are_equal(first: list[Any] | None, second: list[Any] | None) -> bool:
    """Within rounding, since torch has faster kernels for attention in evaluation mode."""
    if first is None or second is None or len(first) != len(second):
        return first is second
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if torch.is_tensor(a) and torch.is_tensor(b)]
    for a, b in pairs:
        if a.shape != b.shape:
            return False
        rounding = max(1e-4, 8 * torch.finfo(b.dtype).eps) if b.is_floating_point() else 0.0
        a, b = (
            each.to(torch.promote_types(each.dtype, torch.float32)).nan_to_num(0, 0, 0) for each in (a, b)
        )
        if (a - b).norm() > rounding * b.norm():
            return False
    return True


def needed_no_grad(model: nn.Module, program: ExportedProgram, call: Call) -> Iterator[Finding]:
    """Autograd refuses a write to a parameter or an input that requires a gradient."""
    written = (node.args[0] for node in operators_in(program) if operator_name(node).endswith("_"))
    buffers = program.graph_signature.inputs_to_buffers
    if not torch.is_grad_enabled() or not any(_base_of(each) not in (None, *buffers) for each in written):
        return
    try:
        module, args, kwargs = copy.deepcopy((model, call.args, call.kwargs))
        with torch.random.fork_rng(devices=[]):
            getattr(module, call.method, module)(*args, **kwargs)
    except Exception as error:
        if "requires grad" in str(error):
            yield no_grad_repair().at(source=line_that_raised(error))


def lowers_only_without_grad(model: nn.Module, program: ExportedProgram) -> Iterator[Finding]:
    """Writing a tracked value to a buffer may fail in `to_executorch`. Only a second lowering tells."""
    buffers = program.graph_signature.inputs_to_buffers
    writes = (each for each in operators_in(program) if operator_name(each).endswith("_"))
    write = next((each for each in writes if _base_of(each.args[0]) in buffers), None)
    if (
        write is None
        or not torch.is_grad_enabled()
        or not any(each.requires_grad for each in model.parameters())
    ):
        return
    from executorch.exir import to_edge

    try:
        module, example = copy.deepcopy((model, program.example_inputs))
        to_edge(torch.export.export(module.eval(), *example)).to_executorch()
    except Exception as error:
        if "requires grad" in summary(error):
            yield at_node(no_grad_repair(), write, Phase.LOWER)


def no_grad_repair() -> Finding:
    lines = ("model.requires_grad_(False)", "inputs = tuple(each.detach() for each in inputs)")
    return warning("needed_no_grad", Cause.EXPORT).with_remedy("drop_grad", lines=lines).at(Phase.EXPORT)


def _base_of(value: Any) -> str | None:
    """The placeholder of which the value is a view."""
    while isinstance(value, fx.Node) and getattr(value.target, "is_view", False):
        value = value.args[0]
    return value.name if isinstance(value, fx.Node) and value.op == "placeholder" else None


def needed_layouts(
    program: ExportedProgram, given: Sequence[Call], used: Sequence[Call]
) -> Iterator[Finding]:
    """`given` are the user's calls of one method, and `used` our copies. The first is export's example."""
    names = [each.arg.name for each in program.graph_signature.input_specs if each.kind.name == "USER_INPUT"]
    originals, examples = (pytree.tree_leaves((each[0].args, each[0].kwargs)) for each in (given, used))
    for name, original, example in zip(names, originals, examples, strict=False):
        if torch.is_tensor(original) and example.is_contiguous() and _has_odd_strides(original):
            found = warning("needed_contiguous", Cause.EXPORT, input=name, strides=str(original.stride()))
            lines = (f"{name} = {name}.contiguous()",)
            yield found.with_remedy("make_contiguous", lines=lines).at(Phase.EXPORT).about(names=[name])
    for call in used[1:]:
        values = (
            pytree.tree_leaves((call.args, call.kwargs)) if list(call.kwargs) == list(used[0].kwargs) else []
        )
        for name, example, value in zip(names, examples, values, strict=False):
            if _is_image(example) and _is_image(value) and (wanted := _other_layout(example, value)):
                found = warning("other_layout", Cause.INPUT, input=name, layout=wanted)
                lines = (f"{name} = {name}.contiguous(memory_format=torch.{wanted})",)
                yield found.with_remedy("convert_layout", lines=lines).at(Phase.RUN).about(names=[name])


def _is_image(value: Any) -> bool:
    return torch.is_tensor(value) and value.dim() == 4


def _other_layout(example: torch.Tensor, value: torch.Tensor) -> str | None:
    wanted = "contiguous_format" if example.is_contiguous() else "channels_last"
    return None if value.is_contiguous(memory_format=getattr(torch, wanted)) else wanted


def _has_odd_strides(tensor: torch.Tensor) -> bool:
    """Transposed or expanded. A slice with gaps keeps the order of its dimensions, and so does no harm."""
    if tensor.dim() == 4 and tensor.is_contiguous(memory_format=torch.channels_last):
        return False
    strides = [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return 0 in strides or strides != sorted(strides, reverse=True)


@cache
def register_quantized_kernels() -> None:
    """Runs the module without listing it in `sys.modules`, which thus tells whether the user imports it."""
    spec = find_spec(QUANTIZED_KERNELS)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def needed_import(manager: Any, programs: Mapping[str, ExportedProgram]) -> Iterator[Finding]:
    """A quantized operator that no backend takes has an out variant only after the import."""
    if QUANTIZED_KERNELS in sys.modules or not hasattr(manager, "exported_program"):
        return
    nodes = (
        node
        for name in programs
        if name in manager.methods
        for node in operators_in(manager.exported_program(name))
    )
    if node := next(
        (each for each in nodes if operator_name(each).startswith("quantized_decomposed.")), None
    ):
        found = warning("needed_quantized_kernels", Cause.BUILD, op=operator_name(node))
        yield at_node(
            found.with_remedy("import_kernels", lines=(f"import {QUANTIZED_KERNELS}",)), node, Phase.LOWER
        )
