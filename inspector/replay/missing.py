"""What a replay has in place of a value that it could not compute."""

from __future__ import annotations

from dataclasses import dataclass

from inspector.findings import Finding

RANDOM = "random_operator"


@dataclass(frozen=True)
class Missing:
    """Stands for a value that could not be computed, and passes on to all that need it."""

    reason: Finding

    @property
    def unknowable(self) -> bool:
        """True for a random value, which no replay could know."""
        return self.reason.code == RANDOM


class NotComputedError(Exception):
    def __init__(self, missing: Missing) -> None:
        self.missing = missing
