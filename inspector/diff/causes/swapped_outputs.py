"""Finds a delegate that put two outputs in each other's place, where only their readers show it.

A dump lists a delegate's outputs in the order in which it made them. Without the program's value
ids, nothing but the readers' results says where each one went.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from inspector.backends.portable import PORTABLE
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.runs.probe import Prober
from inspector.diff.walk import Start

_CONFIRMED = 1e-3


def undo_swaps(prober: Prober, start: Start, tensors: Sequence[CheckedTensor]) -> bool:
    """Pairs such outputs as their readers got them, which makes the delegate the one that differs."""
    misread = {leaf for each in tensors if each.failed for leaf in each.check.leaves}
    right = {each.result for each in tensors if each.own and not each.failed and not each.result.rivals}
    changed = False
    for check in prober.paired.checks:
        outputs = [
            each
            for each in check.results
            if each in right and each.value in misread and each.backend != PORTABLE
        ]
        for first, second in combinations(outputs, 2):
            if (first.tensor.dtype, first.tensor.sizes) == (second.tensor.dtype, second.tensor.sizes):
                values = (first.value or "", second.value or "")
                before = max(prober.errors(start.own, values), default=0.0)
                first.trade_places(second)
                if max(prober.errors(start.own, values), default=1.0) < _CONFIRMED * min(before, 1.0):
                    changed = True
                else:
                    first.trade_places(second)
    return changed
