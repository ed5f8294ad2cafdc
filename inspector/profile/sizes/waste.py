"""Weights that make a file larger than it need be."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from inspector.findings import Finding, remark
from inspector.formats.captured_runs import digest
from inspector.formats.program_data import Constant
from inspector.profile.sizes.claims import Claim
from inspector.profile.sizes.names import ends_of

# A weight is worth a note from this share of the file on. It also limits the pairs to compare.
_NOTABLE_SHARE = 0.002
_NOTABLE_FLOAT_SHARE = 0.02
_QUANTIZED = ("int4", "int8", "uint8")
_NUMPY_TYPES = {"float32": "<f4", "float16": "<f2", "int8": "i1", "int4": "i1", "uint8": "u1"}
# Between the ends of a weight and those of its quantized copy. 4 bits still give more than this.
_COPY_CORRELATION = 0.97


def stored_twice(weights: Sequence[Claim], total: int) -> Iterator[Finding]:
    by_count: dict[int, list[Claim]] = defaultdict(list)
    for each in sorted(weights, key=lambda each: -each.stored.byte_length):
        if each.constant and each.stored.byte_length >= _NOTABLE_SHARE * total:
            by_count[math.prod(each.constant.sizes)].append(each)
    for group in by_count.values():
        copies: set[Claim] = set()
        for first, second in combinations(group, 2):
            if second not in copies and _is_copy(first, second):
                copies.add(second)
                yield (
                    remark(
                        "stored_twice",
                        name=_label(first),
                        dtype=first.dtype,
                        other=_label(second),
                        other_dtype=second.dtype,
                        share=(first.stored.byte_length + second.stored.byte_length) / total,
                    )
                    .about(names=[first.name, second.name])
                    .at(source=first.place.source)
                )


def _label(weight: Claim) -> str:
    """A tied weight has the name of one module, and is read by another."""
    module = weight.place.module
    return (
        weight.name if not module or weight.name.startswith(module) else f"{weight.name} (read by {module})"
    )


def _is_copy(first: Claim, second: Claim) -> bool:
    assert first.constant and second.constant
    if first.place.name and first.place.name == second.place.name:
        return True
    if first.dtype == second.dtype:
        ends_agree = ends_of(first.constant) == ends_of(second.constant)
        return ends_agree and digest(first.stored.data) == digest(second.stored.data)
    return len(first.constant.sizes) > 1 and _are_proportional(first.constant, second.constant)


def _are_proportional(first: Constant, second: Constant) -> bool:
    """Neighboring elements share a scale, so a quantized copy correlates with its weight at both ends."""
    if not {first.dtype, second.dtype} <= _NUMPY_TYPES.keys():
        return False
    for ends in zip(ends_of(first), ends_of(second), strict=True):
        ours, theirs = (
            np.frombuffer(end, _NUMPY_TYPES[each.dtype])
            for end, each in zip(ends, (first, second), strict=True)
        )
        with np.errstate(all="ignore"):
            if len(ours) != len(theirs) or not np.corrcoef(ours, theirs)[0, 1] > _COPY_CORRELATION:
                return False
    return True


def left_in_float(weights: Sequence[Claim], total: int) -> Iterator[Finding]:
    """Biases and the like stay in float on purpose, so only weights of two or more dimensions count."""
    tables = [each for each in weights if each.constant and sum(size > 1 for size in each.constant.sizes) > 1]
    floats = [each for each in tables if "float" in (each.dtype or "")]
    floats.sort(key=lambda each: -each.stored.byte_length)
    share = sum(each.stored.byte_length for each in floats) / total
    if share >= _NOTABLE_FLOAT_SHARE and any(each.dtype in _QUANTIZED for each in tables):
        names = tuple(dict.fromkeys(each.name for each in floats))
        yield remark("left_in_float", names=tuple(dict.fromkeys(map(_label, floats))), share=share).about(
            names=names
        )
