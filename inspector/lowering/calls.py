"""Calls of a model that PyTorch runs: a module, an exported program, or a mapping of them by method."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.errors import InspectorError
from inspector.inputs.calls import Call, ModelSignatures, read_calls


def calls_of(model: Any, inputs: Any, *, are_samples: bool = False) -> list[Call]:
    """The runs, in order, each with its method."""
    models = model if isinstance(model, Mapping) else {"forward": model}
    for each in models.values():
        if not isinstance(each, torch.nn.Module | ExportedProgram):
            raise InspectorError(
                f"The model is a {type(each).__name__}. Pass a torch.nn.Module or an ExportedProgram."
            )
    if inputs is None:
        examples = {name: getattr(each, "example_inputs", None) for name, each in models.items()}
        if not all(examples.values()):
            raise InspectorError("The model holds no example inputs. Pass inputs.")
        return [Call(name, *example) for name, example in examples.items() if example]
    signatures = ModelSignatures(model, are_samples)
    calls = list(read_calls(inputs, signatures))
    if not calls or (len(models) != 1 and any(not call.method for call in calls)):
        raise InspectorError(
            f"The inputs name no run of {' or '.join(models)}. Pass a list of (method, inputs)."
        )
    for call in calls:
        if call.method and not signatures.has_method(call.method):
            raise InspectorError(f"The model has no method {call.method!r}. Check the names in the inputs.")
    return [replace(call, method=call.method or next(iter(models))) for call in calls]


def converted(call: Call, dtype: torch.dtype | None = None, memory_format: Any = None) -> Call:
    """With copies of the tensors, since a method may write to its inputs."""

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        rank = 5 if memory_format is torch.channels_last_3d else 4
        if tensor.dim() == rank and memory_format is not None:
            layout = memory_format
        elif tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous():
            layout = torch.channels_last
        else:
            layout = torch.contiguous_format
        wanted = dtype if dtype and tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(wanted).clone(memory_format=layout)

    args, kwargs = pytree.tree_map_only(torch.Tensor, convert, (call.args, call.kwargs))
    return replace(call, args=args, kwargs=kwargs)


def leaves_of(call: Call, program: ExportedProgram) -> list[Any]:
    """The inputs as the runtime takes them: flat, in the order that export saw."""
    from torch.fx._pytree import tree_flatten_spec

    spec, arguments = program.call_spec.in_spec, (call.args, call.kwargs)
    with contextlib.suppress(KeyError, IndexError, TypeError, RuntimeError):
        if len(pytree.tree_leaves(arguments)) == spec.num_leaves:
            return list(tree_flatten_spec(arguments, spec))
    raise InspectorError(
        f"The inputs of a run of {call.method!r} are not arranged like those that it was exported with. "
        "Give every run the same positional and keyword arguments."
    )
