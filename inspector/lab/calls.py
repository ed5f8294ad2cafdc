"""Reads the forms in which users give methods and their inputs."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.errors import InspectorError


@dataclass(frozen=True)
class Call:
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def converted(self, dtype: torch.dtype | None = None, memory_format: Any = None) -> Call:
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

        args, kwargs = pytree.tree_map_only(torch.Tensor, convert, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)

    def leaves(self, program: ExportedProgram) -> list[Any]:
        """The inputs as the runtime takes them: flat, in the order that export saw."""
        from torch.fx._pytree import tree_flatten_spec

        spec = program.call_spec.in_spec
        try:
            return (
                list(tree_flatten_spec((self.args, self.kwargs), spec))
                if self._fits(spec)
                else self._refuse()
            )
        except (KeyError, IndexError, TypeError, RuntimeError):
            return self._refuse()

    def _fits(self, spec: Any) -> bool:
        return bool(len(pytree.tree_leaves((self.args, self.kwargs))) == spec.num_leaves)

    def _refuse(self) -> list[Any]:
        raise InspectorError(
            f"The inputs of a run of {self.method!r} are not arranged like those that it was exported with. "
            "Give every run the same positional and keyword arguments."
        )


def read_calls(model: Any, inputs: Any) -> list[Call]:
    """The runs, in order. docs/capture.md lists the forms."""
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
    if isinstance(inputs, Mapping) and inputs and _names_methods(model, inputs):
        named = [(name, run) for name, runs in inputs.items() for run in _runs(runs)]
    else:
        named = [run if _names_its_method(run) else (None, run) for run in _runs(inputs)]
    if not named or (len(models) != 1 and any(name is None for name, _ in named)):
        raise InspectorError(
            f"The inputs name no run of {' or '.join(models)}. Pass a list of (method, inputs)."
        )
    calls = [Call(name or next(iter(models)), *_arguments(run)) for name, run in named]
    for call in calls:
        if not _has_method(model, call.method):
            raise InspectorError(f"The model has no method {call.method!r}. Check the names in the inputs.")
    return calls


def _has_method(model: Any, name: Any) -> bool:
    if isinstance(model, Mapping):
        return name in model
    return name == "forward" or (isinstance(model, torch.nn.Module) and callable(getattr(model, name, None)))


def _names_methods(model: Any, inputs: Mapping[str, Any]) -> bool:
    if isinstance(model, torch.nn.Module) and set(inputs) <= set(inspect.signature(model.forward).parameters):
        return False
    return any(_has_method(model, name) for name in inputs)


def _names_its_method(run: Any) -> bool:
    return type(run) is tuple and len(run) == 2 and isinstance(run[0], str)


def _runs(given: Any) -> list[Any]:
    several = isinstance(given, list) and all(isinstance(each, tuple | Mapping) for each in given)
    return given if several else [given]


def _arguments(run: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(run, Mapping):
        return (), dict(run)
    if type(run) not in (tuple, list):
        return (run,), {}
    if len(run) == 2 and type(run[0]) is tuple and isinstance(run[1], Mapping):
        return run[0], dict(run[1])
    return tuple(run), {}
