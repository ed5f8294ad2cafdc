"""Calls the user's metric."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from inspector.errors import InspectorError

Metric = Callable[[Any, Any], Any]


def check_metric(metric: Any, second: str = "float_output") -> None:
    if metric is not None and not callable(metric):
        raise InspectorError(f"The metric {metric!r} is no function. Pass (output, {second}) -> number.")


def for_metric(outputs: Sequence[Any]) -> Any:
    """One output, or a flat tuple. Copies, since later work needs them whatever the user's function does."""
    copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in outputs]
    return copies[0] if len(copies) == 1 else tuple(copies)


def as_score(result: Any) -> float:
    try:
        return float(result)
    except (TypeError, ValueError, RuntimeError):
        raise InspectorError(
            f"The metric returned a {type(result).__name__} that is not one number. Take its .mean()."
        ) from None


def apply_metric(metric: Metric, outputs: Sequence[Any], references: Sequence[Any]) -> float:
    return as_score(metric(for_metric(outputs), for_metric(references)))
