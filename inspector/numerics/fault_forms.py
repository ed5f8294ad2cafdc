"""Names the form of a fault, where the numbers show one."""

from __future__ import annotations

import math
from itertools import permutations

import torch

from inspector.findings import Finding, Value, remark

# A form is named only when it leaves less than this share of the error unexplained.
_RESIDUE = 0.05
_ENOUGH_VALUES = 4


def describe_fault(device: torch.Tensor, reference: torch.Tensor) -> Finding | None:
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
        return remark("all_zero")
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


def _affine(d: torch.Tensor, r: torch.Tensor, budget: float) -> Finding | None:
    factor = float(d @ r / (r @ r)) if r.any() else math.nan
    if float((d - factor * r).norm()) < budget:
        digits = min(3 + max(0, -math.floor(math.log10(abs(factor - 1) or 1))), 12)
        return remark("scaled", factor=float(f"{factor:.{digits}g}"))
    offset = float((d - r).mean())
    if float((d - r - offset).norm()) < budget:
        return remark("offset_up" if offset > 0 else "offset_down", offset=Value(abs(offset)))
    return None


def _saturation(d: torch.Tensor, r: torch.Tensor, budget: float) -> Finding | None:
    low, high = float(d.min()), float(d.max())
    if low == high:
        return remark("all_alike", value=Value(low))
    if float((d - r.clamp(low, high)).norm()) >= budget:
        return None
    beyond = {low: (low - r).clamp(min=0), high: (r - high).clamp(min=0)}
    limits = [
        Value(limit) for limit, excess in beyond.items() if excess.norm() > budget and (d == limit).sum() > 1
    ]
    if len(limits) == 2:
        return remark("saturated_twice", low=limits[0], high=limits[1])
    return remark("saturated", limit=limits[0]) if limits else None


def _permutation(d: torch.Tensor, r: torch.Tensor, budget: float) -> Finding | None:
    if float((d.flatten().sort().values - r.flatten().sort().values).norm()) >= budget / 50:
        return None
    for order in permutations(range(r.dim())) if r.dim() <= 5 else ():
        if float((d.flatten() - r.permute(order).flatten()).norm()) < budget:
            return remark("permuted_memory", order=str(list(order)))
        if float((d.permute(order).flatten() - r.flatten()).norm()) < budget:
            return remark("permuted_reading", order=str(list(order)))
    return remark("permuted")


def _location(d: torch.Tensor, r: torch.Tensor, budget: float) -> Finding | None:
    energy = (d - r) ** 2
    total = float(energy.sum())
    if d.numel() > 1 and total - float(energy.max()) < budget**2:
        index = [int(each) for each in torch.unravel_index(energy.argmax(), energy.shape)]
        return remark(
            "one_element",
            index=str(index),
            actual=Value(float(d[tuple(index)])),
            expected=Value(float(r[tuple(index)])),
        )
    for dim in sorted(range(d.dim()), key=lambda dim: -d.shape[dim]):
        by_channel = energy.movedim(dim, 0).reshape(d.shape[dim], -1).sum(1)
        if d.shape[dim] > 1 and total - float(by_channel.max()) < budget**2:
            return remark("one_channel", index=int(by_channel.argmax()), dim=dim)
    return None
