"""What a comparison of two builds is asked, and what it found."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from inspector.comparison.statuses import BETTER, SAME, WORSE
from inspector.errors import InspectorError
from inspector.findings import DIVERGED, MATCH, Finding, verdict_of

if TYPE_CHECKING:
    from inspector.comparison.builds import Build
    from inspector.comparison.edits import LayerEdit
    from inspector.comparison.timing import PairedTiming

PASS, FAIL = "pass", "fail"
OUTPUTS, TIME, SIZE, MEMORY, DELEGATION, KERNELS = ASPECTS = (
    *("outputs", "time", "size"),
    *("memory", "delegation", "kernels"),
)
ASPECT_COLUMNS = ("aspect", "method", "old", "new", "status")
LAYER_COLUMNS = ("method", "module", "op", "change", "detail", "source", "aten_node", "instruction")
PART_COLUMNS = ("aspect", "method", "name", "source", "old", "new")


@dataclass(frozen=True)
class Thresholds:
    """`max_error` is a relative L2 error. The other three limits are in percent."""

    max_error: float | None = None
    max_time: float = 10.0
    max_size: float = 5.0
    max_memory: float = 5.0
    seconds: float = 60.0
    threads: int | None = 1

    def __post_init__(self) -> None:
        for name in ("max_error", "max_time", "max_size", "max_memory", "seconds"):
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and 0 <= value < math.inf
            if not is_number and (name, value) != ("max_error", None):
                raise InspectorError(f"{name} is {value!r}. Give a number, zero or more.")


@dataclass(frozen=True)
class Aspect:
    """One row of the table, with its findings. `parts` say where the difference is, the largest first."""

    aspect: str
    method: str | None
    old: float | None
    new: float | None
    status: str
    findings: tuple[Finding, ...] = ()
    # Each has `name`, `source`, `old` and `new`, in the aspect's unit.
    parts: tuple[Mapping[str, Any], ...] = ()
    timing: PairedTiming | None = None

    def as_row(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ASPECT_COLUMNS}


@dataclass(frozen=True)
class BuildChange:
    new: Build
    old: Build
    thresholds: Thresholds
    aspects: tuple[Aspect, ...]
    edits: tuple[LayerEdit, ...] = field(repr=False)
    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> str:
        found = verdict_of(self.findings)
        return {MATCH: PASS, DIVERGED: FAIL}.get(found, found)


@dataclass(frozen=True)
class ComparedTensors:
    """The tensors that two dumps both logged. A finding that is a fault says that the outputs changed."""

    rows: list[dict[str, Any]]
    findings: tuple[Finding, ...]


def status_of(new: float, old: float, percent: float) -> str:
    """For a cost, of which less is better."""
    limit = 1 + percent / 100
    return WORSE if new > old * limit else BETTER if new * limit < old else SAME


def largest_changes(
    new: Mapping[tuple[str, str | None], float], old: Mapping[tuple[str, str | None], float]
) -> tuple[dict[str, Any], ...]:
    """From amounts by name and source line. Lines move from build to build, so only the name pairs them."""
    parts: dict[str, dict[str, Any]] = {}
    for side, amounts in (("new", new), ("old", old)):
        for (name, source), amount in amounts.items():
            parts.setdefault(name, {"name": name, "source": source, "old": 0, "new": 0})[side] += amount
    changed = (each for each in parts.values() if each["new"] != each["old"])
    return tuple(sorted(changed, key=lambda each: -abs(each["new"] - each["old"])))
