"""A mixed-precision plan, as plain records. docs/quantization.md describes the columns."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Real

from inspector.errors import InspectorError
from inspector.findings import Finding

# What a plan is judged by, beside the SQNR.
USER_METRIC, KL = "metric", "kl"


@dataclass(frozen=True)
class Target:
    sqnr_db: float | None = None
    metric_bound: float | None = None
    extra_bytes: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if not given or {"sqnr_db", "metric_bound"} <= set(given):
            raise InspectorError(
                "A plan needs one target or a budget. Pass sqnr_db= or metric_bound=, extra_bytes=, or "
                "one of the first two with the last."
            )
        for name, value in given.items():
            if not isinstance(value, Real) or math.isnan(value):
                raise InspectorError(f"{name}= is {value!r}. Give a number.")
        if (self.extra_bytes or 0) < 0:
            raise InspectorError(f"extra_bytes= is {self.extra_bytes}. Give a number of bytes, zero or more.")


@dataclass(frozen=True)
class Level:
    """A precision that a layer can be raised to. `bits` is 0 for float, and `group` for no groups."""

    bits: int = 0
    group: int = 0

    @property
    def name(self) -> str:
        if not self.bits:
            return "float"
        return f"int{self.bits}, group {self.group}" if self.group else f"int{self.bits}"


FLOAT_LEVEL = Level()


@dataclass(frozen=True)
class Address:
    """Finds a node again in a new export: the how-manieth call of this operator in this module."""

    module: str
    op: str
    occurrence: int


@dataclass(frozen=True)
class Assignment:
    """What a quantizer must know of a layer. `level` is `None` where it stays as it is."""

    name: str
    addresses: tuple[Address, ...]
    weight_bits: int | None
    rounds_input: bool
    level: Level | None


@dataclass(frozen=True)
class RaisedRow:
    layer: str
    now: str
    keep: str
    extra_bytes: int
    gain: float
    gain_per_mb: float
    op: str
    module: str
    source: str | None
    node: str


@dataclass(frozen=True)
class FrontierRow:
    extra_bytes: int
    sqnr_db: float
    metric: float | None
    layers: int
    chosen: bool


RAISED_COLUMNS = tuple(each.name for each in fields(RaisedRow))
FRONTIER_COLUMNS = tuple(each.name for each in fields(FrontierRow))


@dataclass(frozen=True)
class MixedPlan:
    """All figures are of the samples that checked the plan."""

    target: Target
    reached: bool
    before: FrontierRow
    after: FrontierRow
    metric_name: str | None
    rows: tuple[RaisedRow, ...]
    frontier: tuple[FrontierRow, ...]
    assignments: tuple[Assignment, ...]
    weight_bytes: int
    search_samples: int
    check_samples: int
    notes: tuple[Finding, ...]
