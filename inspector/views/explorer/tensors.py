"""Tensors for a live explorer, loaded when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from inspector.views.explorer.tensor_detail import TensorDetail
from inspector_widgets.page import Json

LoadDetails = Callable[[Sequence[int]], Iterable[tuple[int, TensorDetail]]]

_REMEMBERED_OVERVIEWS = 32


class LiveTensors:
    """Holds one row's tensors, for its slices, and the small overviews of a few rows before it."""

    def __init__(self, load: LoadDetails) -> None:
        self._load = load
        self._details: dict[int, TensorDetail] = {}
        self._overviews: dict[int, Json] = {}

    def overview(self, row: int) -> Json:
        known = self._overviews.pop(row, {})
        self._overviews[row] = known or self._detail(row).overview()
        if len(self._overviews) > _REMEMBERED_OVERVIEWS:
            del self._overviews[next(iter(self._overviews))]
        return self._overviews[row]

    def plane(self, row: int, against: str, index: int) -> Json:
        return self._detail(row).comparisons[against].plane(index)

    def _detail(self, row: int) -> TensorDetail:
        if row not in self._details:
            self._details.clear()
            self._details.update(self._load([row]))
        return self._details[row]
