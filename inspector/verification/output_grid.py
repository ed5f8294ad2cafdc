"""Recognizes the output of a quantized model by its values, since a bundle does not give its scale."""

from __future__ import annotations

from collections.abc import Sequence

import torch

_LEVELS = 255
# With fewer values or coarser steps, an output could lie on a grid by chance, or by counting something.
_MIN_DISTINCT, _MIN_LEVELS = 4, 32
_ROUND_DENOMINATORS = torch.arange(1.0, 1025.0, dtype=torch.float64)
_FLOAT32_ERROR = 1e-4


def grid_step(outputs: Sequence[torch.Tensor]) -> float | None:
    """The scale of the 8-bit grid on which all these values lie, if there is one."""
    if any(each.dtype != torch.float32 for each in outputs):
        return None
    values = torch.cat([each.flatten() for each in outputs]).unique().double()
    magnitudes = values[values != 0].abs().unique()
    if not (_MIN_DISTINCT <= len(magnitudes) <= _LEVELS and values.isfinite().all()):
        return None
    for levels in range(1, _LEVELS + 1):
        step = float(magnitudes[-1]) / levels
        if _are_integers(values / step, _FLOAT32_ERROR).all():
            # Counts and their averages lie on a grid too. A calibrated scale is no simple fraction.
            is_round = _are_integers(step * _ROUND_DENOMINATORS, step * _ROUND_DENOMINATORS * 2e-7).any()
            return step if levels >= _MIN_LEVELS and not is_round else None
    return None


def _are_integers(values: torch.Tensor, error: float | torch.Tensor) -> torch.Tensor:
    return (values - values.round()).abs() <= error
