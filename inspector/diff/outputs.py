"""What a run's outputs say as a whole: how far they are from a reference, and where a NaN comes from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from inspector.diff.run_checker import CheckedRun
from inspector.findings import Finding, remark, warning
from inspector.numerics.metrics import Metrics, comparable, compare
from inspector.replay.evaluate import weight_lookup


def as_tensors(values: Sequence[Any]) -> list[Any]:
    """Numbers become tensors, and `None` is left out, as the runtime leaves it out."""
    return [
        torch.as_tensor(each) if isinstance(each, int | float) else each
        for each in values
        if each is not None
    ]


def output_errors(actual: Sequence[Any], expected: Sequence[Any]) -> list[Metrics] | None:
    """`None` unless every output can be compared."""
    actual, expected = as_tensors(actual), as_tensors(expected)
    if len(actual) != len(expected) or not all(map(comparable, actual, expected)):
        return None
    return list(map(compare, actual, expected))


def distance(actual: Sequence[Any], expected: Sequence[Any]) -> float | None:
    """The worst output's relative error. An output that should be all zeros counts by its largest element."""
    errors = output_errors(actual, expected)
    return (
        max((e.rel_l2 if e.reference_energy else e.max_abs for e in errors), default=None) if errors else None
    )


def nan_warnings(run: CheckedRun, first_made: Finding | None) -> Iterator[Finding]:
    """A NaN that the reference has too is no fault of the device, and still what the user is looking for."""
    program = run.paired.program
    inputs = [each.name for each in program.user_inputs if _has_nan(run.start.own.get(each.name))]
    if inputs:
        yield warning("nan_in_input", names=tuple(inputs)).about(names=inputs)
    elif any(map(_has_nan, run.device_outputs)) and any(map(_has_nan, run.reference_outputs)):
        if first_made is None:
            weight, names = weight_lookup(program), run.paired.method.program.weight_names
            weights = tuple(names[holder] for holder in names if _has_nan(weight(holder)))
            yield warning("nan_in_weight" if weights else "nan_from_model", names=weights).about(
                names=weights
            )
        else:
            where = remark("place", name=first_made["parts"])
            yield warning("nan_made_by_model", place=where).about(aten_nodes=first_made.aten_nodes)


def _has_nan(value: Any) -> bool:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1
    return is_float and bool(value.isnan().any())
