"""Where in a tensor the error lies: by value, by channel, by magnitude and by element."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector_widgets.page import Json
from inspector_widgets.payload import cell

Array = NDArray[Any]

_BINS = 48
_MAGNITUDE_BINS = 24
_MAGNITUDE_DECADES = 8
_MOST_CHANNEL_BARS = 256
_WORST_ELEMENTS = 20


def value_histogram(device: Array, reference: Array | None) -> Json:
    return _histogram({"device": device} | ({} if reference is None else {"reference": reference}))


def error_statistics(device: Array, reference: Any, error: Array) -> Json:
    finite = np.isfinite(error)
    finite_error = np.where(finite, error, 0)
    with np.errstate(all="ignore"):
        return {
            "differing": int(np.count_nonzero(error)),
            "differences": _histogram({"difference": device - reference}),
            "channels": [
                _by_channel(finite_error, finite, axis) for axis, size in enumerate(error.shape) if size > 1
            ],
            "magnitude": _by_magnitude(np.abs(reference[finite]), error[finite]),
            "worst": _worst_elements(device, reference, error),
        }


def _histogram(tensors: dict[str, Array]) -> Json:
    finite = {name: tensor[np.isfinite(tensor)] for name, tensor in tensors.items()}
    low = min((float(values.min()) for values in finite.values() if values.size), default=0.0)
    high = max((float(values.max()) for values in finite.values() if values.size), default=0.0)
    # Halved first, because the span of two finite numbers can overflow.
    width = (high / 2 - low / 2) / (_BINS / 2)

    def counts(values: Array) -> Any:
        if not width:
            return [values.size]
        bins = (values.astype(np.float64) / width - low / width).astype(np.intp)
        return np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS).tolist()

    return {
        "low": low,
        "width": width,
        "counts": {name: counts(values) for name, values in finite.items()},
        "nonfinite": {name: tensors[name].size - values.size for name, values in finite.items()},
    }


def _by_channel(error: Array, finite: Array, axis: int) -> Json:
    others = tuple(other for other in range(error.ndim) if other != axis)
    size = error.shape[axis]
    step = math.ceil(size / _MOST_CHANNEL_BARS)
    starts = np.arange(0, size, step)
    counts = np.add.reduceat(finite.sum(axis=others), starts)
    return {
        "axis": axis,
        "step": step,
        "max": _rounded(np.maximum.reduceat(error.max(axis=others), starts)),
        "mean": _rounded(np.add.reduceat(error.sum(axis=others, dtype=np.float64), starts) / counts),
        "nonfinite": starts[~np.logical_and.reduceat(finite.all(axis=others), starts)].tolist(),
    }


def _by_magnitude(magnitude: Array, error: Array) -> Json:
    usable = (magnitude > 0) & np.isfinite(magnitude)
    at_zero = float(error[magnitude == 0].max(initial=0))
    if not usable.any():
        return {"magnitude": [], "mean": [], "max": [], "at_zero": at_zero}
    powers, error = np.log10(magnitude[usable]), error[usable]
    low = max(float(powers.min()), float(powers.max()) - _MAGNITUDE_DECADES)
    width = (float(powers.max()) - low) / _MAGNITUDE_BINS or 1.0
    bins = ((powers - low) / width).astype(np.intp).clip(0, _MAGNITUDE_BINS - 1)
    counts = np.bincount(bins, minlength=_MAGNITUDE_BINS)
    largest = np.zeros(_MAGNITUDE_BINS, error.dtype)
    np.maximum.at(largest, bins, error)
    used = counts > 0

    def mean(values: Array) -> list[float | None]:
        return _rounded(np.bincount(bins, values, _MAGNITUDE_BINS)[used] / counts[used])

    return {
        "magnitude": mean(magnitude[usable]),
        "mean": mean(error),
        "max": _rounded(largest[used]),
        "at_zero": at_zero,
    }


def _worst_elements(device: Array, reference: Array, error: Array) -> list[Json]:
    flat = error.reshape(-1)
    count = min(_WORST_ELEMENTS, flat.size)
    largest = np.argpartition(-flat, count - 1)[:count].tolist()
    return [
        {"at": at, "device": cell(device.flat[at].item()), "reference": cell(reference.flat[at].item())}
        for at in sorted(largest, key=lambda at: (-flat[at], at))
        if flat[at] > 0
    ]


def _rounded(values: Array) -> list[float | None]:
    return [float(f"{value:.4g}") if value < 1e308 else None for value in values.tolist()]
