"""Every metric of one tensor against another, from one pass in float64."""

from __future__ import annotations

import math
import operator
from dataclasses import astuple, dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

NAMES = ("max_abs", "mean_abs", "mse", "rel_l2", "cosine", "sqnr_db")
# Attention masks use the lowest float. Left in the norms, they would hide every other error.
MASK_MAGNITUDE = 1e30
_CHUNK = 2**18


@dataclass(frozen=True)
class Metrics:
    """Sums run over the elements that are finite on both sides. The others agree or are `mismatched`."""

    count: int = 0
    mismatched: int = 0
    nonfinite: int = 0
    reference_nonfinite: int = 0
    largest_error: float = 0.0
    reference_peak: float = 0.0
    error_sum: float = 0.0
    signed_sum: float = 0.0
    error_energy: float = 0.0
    device_energy: float = 0.0
    reference_energy: float = 0.0

    @property
    def is_exact(self) -> bool:
        return not (self.mismatched or self.largest_error)

    @property
    def error_norm(self) -> float:
        return math.sqrt(self.error_energy)

    @property
    def reference_norm(self) -> float:
        return math.sqrt(self.reference_energy)

    @property
    def max_abs(self) -> float:
        return math.inf if self.mismatched else self.largest_error

    @property
    def mean_abs(self) -> float:
        return math.inf if self.mismatched else self.error_sum / max(self.count, 1)

    @property
    def mse(self) -> float:
        return math.inf if self.mismatched else self.error_energy / max(self.count, 1)

    @property
    def rel_l2(self) -> float:
        return math.inf if self.mismatched else self.relative(self.error_norm)

    @property
    def cosine(self) -> float:
        if self.is_exact:
            return 1.0
        if self.mismatched or not (self.device_energy and self.reference_energy):
            return math.nan
        dot = (self.device_energy + self.reference_energy - self.error_energy) / 2
        return max(-1.0, min(1.0, dot / math.sqrt(self.device_energy) / self.reference_norm))

    @property
    def sqnr_db(self) -> float:
        return -20 * math.log10(self.rel_l2) if self.rel_l2 else math.inf

    @property
    def scale_bias(self) -> float:
        """The length of the part of the error that is a multiple of the reference."""
        along = (self.device_energy - self.reference_energy - self.error_energy) / 2
        return abs(along) / self.reference_norm if self.reference_energy else 0.0

    @property
    def offset_bias(self) -> float:
        """The length of the part of the error that all elements share."""
        return abs(self.signed_sum) / math.sqrt(max(self.count, 1))

    @property
    def looks_like_noise(self) -> bool:
        """Whether the error is mostly unrelated to the reference: rounding is, a wrong factor is not."""
        return self.scale_bias <= (0.5 + 2 / math.sqrt(self.count + 1)) * self.error_norm

    def relative(self, norm: float) -> float:
        if not norm:
            return 0.0
        return norm / self.reference_norm if self.reference_energy else math.inf

    def plus(self, other: Metrics) -> Metrics:
        """Of the elements of both."""
        sums = Metrics(*map(operator.add, astuple(self), astuple(other)))
        return replace(
            sums,
            largest_error=max(self.largest_error, other.largest_error),
            reference_peak=max(self.reference_peak, other.reference_peak),
        )

    def by_name(self, prefix: str = "") -> dict[str, float]:
        return {prefix + name: getattr(self, name) for name in NAMES}


def compare(device: torch.Tensor, reference: torch.Tensor) -> Metrics:
    """The tensors have one shape. Their dtypes and layouts may differ."""
    if device.is_complex() or reference.is_complex():
        device, reference = (
            torch.view_as_real(t.to(torch.complex128).resolve_conj()) for t in (device, reference)
        )
    equal = device.dtype == reference.dtype and torch.equal(device, reference)
    if equal and (
        not device.is_floating_point() or device.element_size() == 1 or math.isfinite(device.sum())
    ):
        return Metrics(count=device.numel())
    first, second = device.reshape(-1), reference.reshape(-1)
    if first.numel() <= _CHUNK:
        return _measured(first, second)
    return reduce(Metrics.plus, map(_measured, first.split(_CHUNK), second.split(_CHUNK)))


def comparable(first: Any, second: Any) -> bool:
    return (
        isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor) and first.shape == second.shape
    )


def is_equal(first: Any, second: Any) -> bool:
    """For tensors and numbers. NaN equals NaN here."""
    if isinstance(first, torch.Tensor) or isinstance(second, torch.Tensor):
        return comparable(first, second) and compare(first, second).is_exact
    return bool(first == second)


def disagree_on_nonfinite(device: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    both_finite = device.isfinite() & reference.isfinite()
    return ~(both_finite | (device == reference) | (device.isnan() & reference.isnan()))


def _measured(device: torch.Tensor, reference: torch.Tensor) -> Metrics:
    """In NumPy, whose calls cost a third of torch's on the small tensors of a decode step."""
    d, r = (each.double().numpy(force=True) for each in (device, reference))
    with np.errstate(all="ignore"):
        error = d - r
        if device.dtype == reference.dtype == torch.int64:
            # Above 2**53 two integers can round to one float, so their difference is taken first.
            error = np.where(abs(error) < 2**62, (device - reference).numpy(), error)
        energies, special = (_energy(d), _energy(r)), (0, 0, 0)
        if not sum(energies) < MASK_MAGNITUDE**2:
            finite = np.isfinite(d), np.isfinite(r)
            mismatched = int(disagree_on_nonfinite(*map(torch.from_numpy, (d, r))).sum())
            special = mismatched, int((~finite[0]).sum()), int((~finite[1]).sum())
            kept = finite[0] & finite[1] & ~((d == r) & (abs(r) >= MASK_MAGNITUDE))
            d, r, error = d[kept], r[kept], error[kept]
            energies = _energy(d), _energy(r)
        if not len(d):
            return Metrics(0, *special)
        signed, size = float(error.sum()), abs(error)
        peaks = float(size.max()), float(abs(r).max())
        return Metrics(len(d), *special, *peaks, float(size.sum()), signed, _energy(size), *energies)


def _energy(values: NDArray[np.float64]) -> float:
    # `values @ values` would wake BLAS's threads, which then compete with torch's.
    return float(np.einsum("i,i", values, values))
