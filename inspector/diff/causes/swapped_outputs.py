"""A delegate may put two of its outputs in each other's place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from inspector.backends.portable import PORTABLE
from inspector.diff.causes.confirm import Effect, Hypothesis
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.walk import Walk
from inspector.mapping.pairing.checks import Logged


def swapped_as_logged(
    failed: Sequence[CheckedTensor],
) -> Iterator[tuple[Hypothesis, CheckedTensor, CheckedTensor]]:
    """For two outputs of one instruction that both differ."""
    for first, second in combinations(failed, 2):
        mine, other = first.result.value or "", second.result.value or ""
        if _look_alike(first.result, second.result):
            yield Hypothesis(None, holds={mine: other, other: mine}, effect=Effect.CULPRIT), first, second


def swapped_as_read(
    walk: Walk, tensors: Sequence[CheckedTensor]
) -> Iterator[tuple[Hypothesis, Logged, Logged]]:
    """For two outputs that are right as logged, while their readers differ.

    A dump lists a delegate's outputs in the order in which it made them. Without the program's value
    ids, only the readers' results say where each one went.
    """
    misread = {leaf for each in tensors if each.failed for leaf in each.check.leaves}
    right = {each.result for each in tensors if each.own and not each.failed and not each.result.rivals}
    for check in walk.paired.checks:
        outputs = [r for r in check.results if r in right and r.value in misread and r.backend != PORTABLE]
        for first, second in combinations(outputs, 2):
            if _look_alike(first, second):
                values = {
                    a.value or "": walk.device_tensor(b.tensor) for a, b in ((first, second), (second, first))
                }
                yield Hypothesis(None, values), first, second


def _look_alike(first: Logged, second: Logged) -> bool:
    return (first.tensor.dtype, first.tensor.sizes) == (second.tensor.dtype, second.tensor.sizes)
