"""Keeps weights from run to run. Reading or dequantizing one costs more than a decode step's product."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch


class WeightCache:
    """It knows its own tensors by identity, so a replay that changes a weight never gets a stale result."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._entries: dict[Hashable, tuple[Any, ...]] = {}
        self._held: set[int] = set()
        # These give way to the others when room runs out.
        self._spare: list[Hashable] = []
        self._by_name: dict[str, torch.Tensor] = {}

    def holds_all(self, args: Sequence[Any]) -> bool:
        tensors = [id(arg) for arg in args if isinstance(arg, torch.Tensor)]
        return bool(tensors) and self._held.issuperset(tensors)

    def weight(self, key: Hashable, name: str, load: Callable[[], Any]) -> Any:
        """Each graph of a record stores its own copy of a weight. Equal copies share one entry."""
        if key in self._entries:
            return self._entries[key][0]
        tensor, twin = load(), self._by_name.get(name)
        if twin is not None and _are_equal(tensor, twin):
            self._entries[key] = (twin,)
            return twin
        self.get(key, lambda: (tensor,))
        if key in self._entries:
            self._by_name[name] = tensor
        return tensor

    def get(
        self, key: Hashable, make: Callable[[], tuple[Any, ...]], *, is_spare: bool = False
    ) -> tuple[Any, ...]:
        if key in self._entries:
            return self._entries[key]
        results = make()
        # Runs read the weights in one order, so a spare that pushed out another would never be found again.
        while not is_spare and self._spare and _size(results) > self._room:
            evicted = self._entries.pop(self._spare.pop(0))
            self._held.difference_update(map(id, evicted))
            self._room += _size(evicted)
        if _size(results) <= self._room and all(isinstance(each, torch.Tensor) for each in results):
            self._entries[key] = results
            self._held.update(map(id, results))
            self._room -= _size(results)
            self._spare += [key] if is_spare else []
        return results


def _size(results: Sequence[Any]) -> int:
    return sum(each.nbytes for each in results if isinstance(each, torch.Tensor))


def _are_equal(first: Any, second: torch.Tensor) -> bool:
    if not isinstance(first, torch.Tensor) or first.dtype != second.dtype:
        return False
    return (first.shape, first.stride()) == (second.shape, second.stride()) and first.equal(second)
