"""Says where a NaN in the outputs comes from, when the device and the reference both have it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from inspector.diff.run_checker import CheckedRun
from inspector.findings import Finding, remark, warning
from inspector.replay.evaluate import weight_lookup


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
