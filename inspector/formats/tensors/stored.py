"""A tensor as a file holds it: a description and a view of the bytes. Needs no torch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from inspector.formats.source import Source
from inspector.formats.tensors.scalar_type import ITEM_SIZES

MAX_ELEMENTS = 2**32
MAX_RANK = 64
_ITEM_SIZES = {**ITEM_SIZES, "complex64": 8, "complex128": 16}


@dataclass(frozen=True, eq=False)
class StoredTensor:
    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    source: Source = field(repr=False)
    offset: int = 0

    @cached_property
    def byte_length(self) -> int:
        return span_in_bytes(self.dtype, self.sizes, self.strides)

    @property
    def data(self) -> memoryview:
        return self.source.data[self.offset : self.offset + self.byte_length]

    @cached_property
    def flaw(self) -> str | None:
        """Why the bytes cannot be read as described, if so."""
        if self.dtype not in _ITEM_SIZES:
            return f"has the unknown element type {self.dtype}"
        numbers = (*self.sizes, *self.strides)
        if (
            len(self.sizes) != len(self.strides)
            or len(self.sizes) > MAX_RANK
            or any(type(number) is not int or not 0 <= number < 2**48 for number in numbers)
            or math.prod(max(size, 1) for size in self.sizes) > MAX_ELEMENTS
        ):
            return "has impossible sizes or strides"
        length = self.byte_length
        if length and not 0 <= self.offset <= len(self.source) - length:
            return f"lies beyond the end of {self.source.name}"
        # A stride of zero makes any number of elements from one.
        if math.prod(self.sizes) > max(2**26, length):
            return "has impossible sizes or strides"
        return None


def span_in_bytes(dtype: str, sizes: Sequence[int], strides: Sequence[int]) -> int:
    if 0 in sizes:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=False))
    return (last + 1) * item_size(dtype)


def item_size(dtype: str) -> int:
    return _ITEM_SIZES.get(dtype, 1)


def dense_strides(sizes: Sequence[int], dim_order: Sequence[int] | None = None) -> tuple[int, ...]:
    """`dim_order` lists the dimensions from the outermost in memory to the innermost."""
    valid = dim_order is not None and sorted(dim_order) == list(range(len(sizes)))
    strides = [0] * len(sizes)
    step = 1
    for dim in reversed(dim_order if dim_order and valid else range(len(sizes))):
        strides[dim] = step
        step *= max(sizes[dim], 1)
    return tuple(strides)
