"""Reduces a row's tensors to what the explorer draws: a few slices, and statistics of the whole."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.views.explorer import tensor_statistics as statistics
from inspector.views.explorer.tensor_planes import Slicing, plane
from inspector_widgets.page import Json

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class TensorPair:
    device: Array
    reference: Array | None

    @cached_property
    def error(self) -> Array:
        """Infinite where only one side is finite, and zero where both have the same NaN or infinity."""
        if self.reference is None:
            return np.where(np.isfinite(self.device), 0, np.inf).astype(self.device.dtype)
        with np.errstate(all="ignore"):
            error: Array = np.nan_to_num(np.abs(self.device - self.reference), nan=np.inf, posinf=np.inf)
        error[(self.device == self.reference) | (np.isnan(self.device) & np.isnan(self.reference))] = 0
        return error

    def plane(self, index: int) -> Json:
        return plane(self.device, self.reference, self.error, index)

    def overview(self, cells: int) -> Json:
        """Holds the worst slices, as many as fit in `cells` heat map cells and at least one."""
        slicing = Slicing.of(self.device.shape)
        worst = np.argsort(-self.error.reshape(slicing.count, -1).max(axis=1), kind="stable")
        # Each slice costs some bytes however small it is.
        chosen = worst[: max(1, cells // max(slicing.cells, 64))].tolist()
        compared = self.reference is not None
        return {
            "compared": compared,
            "planes": [self.plane(index) for index in chosen],
            "values": statistics.value_histogram(self.device, self.reference),
            **(statistics.error_statistics(self.device, self.reference, self.error) if compared else {}),
        }


class TensorDetail:
    """Takes torch tensors or numpy arrays. A missing reference leaves the device's values to look at."""

    def __init__(self, device: Any, reference: Any, own_reference: Any) -> None:
        self._values = _floats(device)
        self._note = ""
        self.comparisons: dict[str, TensorPair] = {}
        if self._values is None or not self._values.size:
            return
        for against, given in (("own", own_reference), ("accumulated", reference)):
            expected = _floats(given)
            if expected is None:
                continue
            if expected.shape != self._values.shape:
                self._note = f"The reference has another shape: {list(expected.shape)}."
            elif not any(_same(expected, known.reference) for known in self.comparisons.values()):
                self.comparisons[against] = TensorPair(self._values, expected)
            else:
                self._note = "Own and accumulated are equal"
        self.comparisons = self.comparisons or {"device": TensorPair(self._values, None)}

    def overview(self, cells: int = 0) -> Json:
        if self._values is None or not self.comparisons:
            note = (
                "The device's values are not in the dump." if self._values is None else "The tensor is empty."
            )
            return {"shape": [], "slice_axes": [], "views": {}, "note": note}
        return {
            "shape": list(self._values.shape),
            "slice_axes": Slicing.of(self._values.shape).axes,
            "views": {against: found.overview(cells) for against, found in self.comparisons.items()},
            "note": self._note,
        }


def _same(first: Array, second: Array | None) -> bool:
    return second is not None and np.array_equal(first, second, equal_nan=True)


def _floats(tensor: Any) -> Array | None:
    """float32 where it is exact, else float64. Complex values gain a last axis of two."""
    if tensor is None:
        return None
    if hasattr(tensor, "detach"):
        # numpy has no bfloat16 and no float8.
        narrow = tensor.is_floating_point() and tensor.element_size() < 4
        tensor = (tensor.float() if narrow else tensor).numpy(force=True)
    array = np.asarray(tensor)
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag], axis=-1)
    wide = np.result_type(array.dtype, np.float32)
    return np.ascontiguousarray(array, wide)
