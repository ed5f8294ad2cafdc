"""The inputs on which two graphs are compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from inspector.diff.candidates import Trust, stored_candidates
from inspector.diff.probe import same_inputs
from inspector.errors import InspectorError
from inspector.formats.files import Files
from inspector.ir.graph import ExportedGraph
from inspector.mapping.method import Method
from inspector.replay.from_torch import Arguments
from inspector.replay.inputs import InputMismatchError, bind_inputs, read_sources

# Of those that the files hold. Inputs that the user gives are all used.
_MAX_STORED = 8


@dataclass(frozen=True)
class Samples:
    """Each sample lists a value for each input, since graphs name their inputs differently."""

    values: list[list[Any]]
    origin: str


def as_list(inputs: Any) -> Any:
    """A data loader or a generator as a list of samples. Anything else stays as it is."""
    whole = isinstance(inputs, tuple | list | Mapping | torch.Tensor | np.ndarray | str | bytes)
    return (
        list(inputs) if isinstance(inputs, Iterable) and not whole and not hasattr(inputs, "read") else inputs
    )


def given_samples(program: ExportedGraph, given: Any) -> Samples:
    given = read_sources(given)
    try:
        try:
            bound = [bind_inputs(program, given)]
        except InputMismatchError:
            if not isinstance(given, list) or not given:
                raise
            bound = [bind_inputs(program, each) for each in given]
    except InputMismatchError as error:
        raise InspectorError(
            f"The given inputs do not fit {program.name}: {error}.\nPass one sample, or a list of samples. "
            "For samples of several shapes, export with dynamic shapes."
        ) from None
    return Samples([_in_order(program, each) for each in bound], "the given inputs")


def samples_of(files: Files, method: Method, given: Any) -> Samples:
    """The given inputs; else the test cases and captured runs; else what export was given."""
    given = files.inputs if given is None else given
    if isinstance(given, Mapping) and given and set(given) <= set(method.record.methods):
        given = given.get(method.name)
    if given is not None:
        return given_samples(method.program, given)
    found: list[Any] = []
    for candidate in stored_candidates(files, method, 0):
        if len(found) == _MAX_STORED or (found and candidate.trust is Trust.RECORDED):
            break
        if not any(same_inputs(candidate.values, other.values) for other in found):
            found.append(candidate)
    if not found:
        raise InspectorError(
            f"{method.record.name} holds no inputs for {method.name!r}. Pass --inputs, or inputs= in Python."
        )
    origin = found[0].origin + (f", and {len(found) - 1} more" if len(found) > 1 else "")
    return Samples([_in_order(method.program, each.values) for each in found], origin)


def bind(program: ExportedGraph, sample: list[Any]) -> dict[str, Any]:
    try:
        return bind_inputs(program, sample)
    except InputMismatchError as error:
        raise InspectorError(
            f"The graphs take different inputs: for {program.name}, {error}. Compare graphs of one method."
        ) from None


def as_arguments(program: ExportedGraph, sample: list[Any]) -> Arguments:
    """A sample nested as the model's `forward` takes it."""
    leaves = iter(map(bind(program, sample).__getitem__, (each.name for each in program.user_inputs)))

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: filled(item) for key, item in part.items()}
        return next(leaves, None) if part is None else [filled(item) for item in part]

    args, kwargs = filled(program.input_structure or [[None] * len(program.user_inputs), {}])
    return tuple(args), kwargs


def _in_order(program: ExportedGraph, values: Mapping[str, Any]) -> list[Any]:
    return [values[each.name] for each in program.user_inputs if not each.is_constant]
