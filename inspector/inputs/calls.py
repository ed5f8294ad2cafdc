"""Reads the forms in which users give inputs. docs/capture.md lists them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch

from inspector.findings import FilePath, Finding, remark
from inspector.formats.discover import open_inputs
from inspector.formats.source import Source
from inspector.inputs.values import InputMismatchError, bind_inputs, read_sources
from inspector.ir.graph import ExportedGraph

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
GIVEN = remark("given_inputs")


@dataclass(frozen=True)
class Call:
    """The inputs of one run. `method` is empty where the user did not say which."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    origin: Finding = GIVEN
    # True for inputs that the device may or may not have run.
    is_sample: bool = False

    @staticmethod
    def of(run: Any, method: str = "", origin: Finding = GIVEN) -> Call:
        """`run` is one argument, a tuple of them, a mapping of keywords, or `(args, kwargs)`."""
        if isinstance(run, Mapping):
            return Call(method, (), dict(run), origin)
        if type(run) not in (tuple, list):
            return Call(method, (run,), {}, origin)
        if len(run) == 2 and type(run[0]) is tuple and isinstance(run[1], Mapping):
            return Call(method, run[0], dict(run[1]), origin)
        return Call(method, tuple(run), {}, origin)

    def bind(self, program: ExportedGraph) -> dict[str, Any]:
        """Values by placeholder. Raises `InputMismatchError`."""
        both = (self.args, self.kwargs)
        return bind_inputs(program, both if all(both) else self.kwargs or self.args)

    def nested_for(self, program: ExportedGraph) -> Arguments:
        """The inputs arranged as the model's `forward` takes them."""
        leaves = iter(map(self.bind(program).__getitem__, (each.name for each in program.user_inputs)))

        def filled(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: filled(item) for key, item in part.items()}
            return next(leaves, None) if part is None else [filled(item) for item in part]

        args, kwargs = filled(program.input_structure or [[None] * len(program.user_inputs), {}])
        return tuple(args), kwargs

    def fits(self, program: ExportedGraph) -> bool:
        try:
            self.bind(program)
        except InputMismatchError:
            return False
        return True


class Signatures(Protocol):
    """Settles the two forms that look alike: what a mapping's keys are, and what a sequence's items are."""

    def are_methods(self, keys: Iterable[Any]) -> bool: ...

    def runs_in(self, items: Sequence[Any], method: str) -> Sequence[Any]: ...


@dataclass(frozen=True)
class GraphSignatures:
    graphs: Mapping[str, ExportedGraph]

    def are_methods(self, keys: Iterable[Any]) -> bool:
        return set(keys) <= set(self.graphs)

    def runs_in(self, items: Sequence[Any], method: str) -> Sequence[Any]:
        """Files come flat: the inputs of the first run, then those of the second."""
        graphs = [graph for name, graph in self.graphs.items() if method in ("", name)]

        def fits(run: Any) -> bool:
            return _names_its_method(run) or any(map(Call.of(run).fits, graphs))

        if not items or fits(items):
            return [items]
        if fits(items[0]):
            return items
        runs, start = [], 0
        lengths = range(2, max((len(graph.user_inputs) for graph in graphs), default=0) + 1)
        while run := next(filter(fits, (items[start : start + length] for length in lengths)), None):
            runs.append(run)
            start += len(run)
        return runs if start == len(items) else [items]


@dataclass(frozen=True)
class ModelSignatures:
    """For a model that is not exported yet, so that only the form of the inputs can tell."""

    model: Any
    # True where a list always holds several runs, as a set of calibration samples does.
    are_samples: bool = False

    def has_method(self, name: Any) -> bool:
        if isinstance(self.model, Mapping):
            return name in self.model
        is_module = isinstance(self.model, torch.nn.Module)
        return name == "forward" or (is_module and callable(getattr(self.model, str(name), None)))

    def are_methods(self, keys: Iterable[Any]) -> bool:
        is_module = isinstance(self.model, torch.nn.Module)
        if is_module and set(keys) <= set(inspect.signature(self.model.forward).parameters):
            return False
        return any(map(self.has_method, keys))

    def runs_in(self, items: Sequence[Any], method: str) -> Sequence[Any]:
        several = self.are_samples or all(isinstance(each, tuple | Mapping) for each in items)
        return items if several and isinstance(items, list) else [items]


def read_calls(given: Any, signatures: Signatures) -> Iterator[Call]:
    """The runs, in order. A data loader or a generator is read only as far as the caller goes."""
    if given is None:
        return iter(())
    # A model may take a string, and a file holds only tensors.
    opened = given if isinstance(signatures, ModelSignatures) else open_inputs(given)
    sources = [
        each for each in (opened if type(opened) in (list, tuple) else [opened]) if type(each) is Source
    ]
    origin = remark("inputs_in", files=tuple(FilePath(each.name) for each in sources)) if sources else GIVEN
    return (replace(call, origin=origin) for call in _calls(read_sources(opened), signatures, ""))


def _calls(given: Any, signatures: Signatures, method: str) -> Iterator[Call]:
    if not method and isinstance(given, Mapping) and given and signatures.are_methods(given):
        for name, runs in given.items():
            yield from _calls(runs, signatures, name)
        return
    if type(given) in (list, tuple) and not _names_its_method(given):
        runs = signatures.runs_in(given, method)
    else:
        is_one = isinstance(given, tuple | Mapping | torch.Tensor | np.ndarray | str)
        runs = given if isinstance(given, Iterable) and not is_one else [given]
    for run in runs:
        yield Call.of(run[1], run[0]) if _names_its_method(run) else Call.of(run, method)


def _names_its_method(run: Any) -> bool:
    return type(run) is tuple and len(run) == 2 and isinstance(run[0], str)
