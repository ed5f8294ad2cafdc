"""Values that are freed after their last use, so that memory follows the live set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable
from typing import Any


class LiveValues(dict[str, Any]):
    def __init__(self, uses: Iterable[str]) -> None:
        """`uses` names a value once for each time that it will be released."""
        super().__init__()
        self._uses = Counter(uses)

    def keep(self, values: Iterable[tuple[str, Any]], unless: Container[str] = ()) -> None:
        for name, value in values:
            if self._uses.get(name, 0) > 0 and name not in unless:
                self[name] = value

    def release(self, names: Iterable[str]) -> None:
        for name in names:
            self._uses[name] -= 1
            if self._uses[name] <= 0:
                self.pop(name, None)
