"""Cuts a tensor into the two-dimensional slices that a heat map shows."""

from __future__ import annotations

import base64
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector_widgets.page import Json

Array = NDArray[Any]

_MOST_CELLS_A_SIDE = 96
_LONGEST_UNWRAPPED = 16


@dataclass(frozen=True)
class Slicing:
    """A slice spans the last two axes longer than one. A vector wraps like text."""

    axes: list[int]
    count: int
    height: int
    width: int
    wrapped: bool = False

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Slicing:
        long = [axis for axis, size in enumerate(shape) if size > 1]
        if len(long) >= 2:
            count = math.prod(shape[axis] for axis in long[:-2])
            return cls(long[:-2], count, shape[long[-2]], shape[long[-1]])
        size = math.prod(shape)
        width = size if size <= _LONGEST_UNWRAPPED else 2 ** math.ceil(math.log2(size) / 2)
        return cls([], 1, math.ceil(size / width), width, wrapped=width < size)

    @property
    def block(self) -> tuple[int, int]:
        return math.ceil(self.height / _MOST_CELLS_A_SIDE), math.ceil(self.width / _MOST_CELLS_A_SIDE)

    @property
    def grid(self) -> tuple[int, int]:
        return math.ceil(self.height / self.block[0]), math.ceil(self.width / self.block[1])

    @property
    def cells(self) -> int:
        return math.prod(self.grid)


def plane(device: Array, reference: Array | None, error: Array, index: int) -> Json:
    slicing = Slicing.of(device.shape)
    size = device.size // slicing.count
    start = index * size
    offsets = _worst_of_each_block(error.reshape(-1)[start : start + size], slicing)
    wide = np.result_type(device, device if reference is None else reference)

    def cells(tensor: Array) -> str:
        return _base64(tensor.reshape(-1)[start + offsets].astype(wide))

    return {
        "index": index,
        "start": start,
        "grid": slicing.grid,
        "block": slicing.block,
        "wrapped": slicing.wrapped,
        "bytes": wide.itemsize,
        "offsets": None if slicing.block == (1, 1) else _base64(offsets.astype(np.uint32)),
        "device": cells(device),
        "reference": None if reference is None else cells(reference),
    }


def _worst_of_each_block(error: Array, slicing: Slicing) -> Array:
    """Averaging or striding would hide a single wrong element."""
    (rows, columns), (tall, wide) = slicing.grid, slicing.block
    whole = np.pad(error, (0, slicing.height * slicing.width - error.size), constant_values=-1)
    margins = ((0, rows * tall - slicing.height), (0, columns * wide - slicing.width))
    padded = np.pad(whole.reshape(slicing.height, slicing.width), margins, constant_values=-1)
    worst = padded.reshape(rows, tall, columns, wide).swapaxes(1, 2).reshape(rows, columns, -1).argmax(axis=2)
    row = np.arange(rows)[:, None] * tall + worst // wide
    column = np.arange(columns) * wide + worst % wide
    offsets: Array = (row * slicing.width + column).reshape(-1)
    return offsets[offsets < error.size]


def _base64(array: Array) -> str:
    return base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()
