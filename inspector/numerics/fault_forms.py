"""Describes a fault in a sentence, where the numbers show its form."""

from __future__ import annotations

import math
from itertools import permutations

import torch

# A form is named only when it leaves less than this share of the error unexplained.
_RESIDUE = 0.05
_ENOUGH_VALUES = 4


def describe_fault(device: torch.Tensor, reference: torch.Tensor) -> str | None:
    """Both tensors have one shape, and agree on what is not finite."""
    if device.is_complex() or not device.numel():
        return None
    usable = (
        device.isfinite()
        & reference.isfinite()
        & ~((device == reference) & (reference.double().abs() > 1e30))
    )
    d, r = (torch.where(usable, each.double(), 0.0) for each in (device, reference))
    budget = _RESIDUE * float((d - r).norm())
    if not budget:
        return None
    if not d.any():
        return "The device's values are all zero."
    values, expected = d[usable], r[usable]
    return (
        (
            _affine(values, expected, budget)
            or _saturation(values, expected, budget)
            or _permutation(d, r, budget)
        )
        if len(values) >= _ENOUGH_VALUES
        else None
    ) or _location(d, r, budget)


def _affine(d: torch.Tensor, r: torch.Tensor, budget: float) -> str | None:
    factor = float(d @ r / (r @ r)) if r.any() else math.nan
    if float((d - factor * r).norm()) < budget:
        digits = min(3 + max(0, -math.floor(math.log10(abs(factor - 1) or 1))), 12)
        return f"The device's values are {factor:.{digits}g} times the reference."
    offset = float((d - r).mean())
    if float((d - r - offset).norm()) < budget:
        return f"The device's values are the reference {'plus' if offset > 0 else 'minus'} {abs(offset):.3g}."
    return None


def _saturation(d: torch.Tensor, r: torch.Tensor, budget: float) -> str | None:
    low, high = float(d.min()), float(d.max())
    if low == high:
        return f"The device's values are all {low:.4g}."
    if float((d - r.clamp(low, high)).norm()) >= budget:
        return None
    beyond = {low: (low - r).clamp(min=0), high: (r - high).clamp(min=0)}
    limits = [
        f"{limit:.4g}"
        for limit, excess in beyond.items()
        if excess.norm() > budget and (d == limit).sum() > 1
    ]
    return f"The device's values saturate at {' and '.join(limits)}." if limits else None


def _permutation(d: torch.Tensor, r: torch.Tensor, budget: float) -> str | None:
    if float((d.flatten().sort().values - r.flatten().sort().values).norm()) >= budget / 50:
        return None
    for order in permutations(range(r.dim())) if r.dim() <= 5 else ():
        if float((d.flatten() - r.permute(order).flatten()).norm()) < budget:
            return (
                "The device has the right values in a permuted layout: memory in the dim order "
                f"{list(order)}."
            )
        if float((d.permute(order).flatten() - r.flatten()).norm()) < budget:
            return (
                "The device has the right values in a permuted layout: contiguous memory read in the dim "
                f"order {list(order)}."
            )
    return "The device has the right values in a permuted order."


def _location(d: torch.Tensor, r: torch.Tensor, budget: float) -> str | None:
    energy = (d - r) ** 2
    total = float(energy.sum())
    if d.numel() > 1 and total - float(energy.max()) < budget**2:
        index = [int(each) for each in torch.unravel_index(energy.argmax(), energy.shape)]
        return (
            f"Only the element at {index} differs: {float(d[tuple(index)]):.6g} for "
            f"{float(r[tuple(index)]):.6g}."
        )
    for dim in sorted(range(d.dim()), key=lambda dim: -d.shape[dim]):
        by_channel = energy.movedim(dim, 0).reshape(d.shape[dim], -1).sum(1)
        if d.shape[dim] > 1 and total - float(by_channel.max()) < budget**2:
            return f"Only one channel differs: index {int(by_channel.argmax())} of dimension {dim}."
    return None
