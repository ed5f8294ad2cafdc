"""The cost of quantizing, as plain records. docs/quantization.md describes the columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields

from inspector.findings import Finding
from inspector.quantization.plan.result import MixedPlan, Target

INPUT, WEIGHT, OUTPUT = "input", "weight", "output"
CLIPPING, WIDE_RANGE, OUTLIERS = "clipping", "wide range", "outliers"
PER_TENSOR, FEW_BITS, ROUNDING = "per-tensor weights", "few bits", "rounding"


@dataclass(frozen=True)
class LayerRow:
    layer: str
    op: str
    output_sqnr_db: float
    share: float
    metric: float | None
    cause: str | None
    tensor: str | None
    advice: tuple[Finding, ...]
    own_sqnr_db: float
    sqnr_db: float
    weight_sqnr_db: float | None
    activation_sqnr_db: float | None
    clipped: float | None
    range_used: float | None
    module: str
    source: str | None
    node: str
    position: int
    estimated: bool


@dataclass(frozen=True)
class TensorRow:
    """One quantized tensor of one layer. The ranges are those of a tensor with one fixed scale."""

    layer: str
    tensor: str
    scheme: str
    output_sqnr_db: float
    own_sqnr_db: float
    clipped: float
    range_used: float
    range_low: float | None
    range_high: float | None
    seen_low: float
    seen_high: float
    estimated: bool


LAYER_COLUMNS = tuple(each.name for each in fields(LayerRow))
TENSOR_COLUMNS = tuple(each.name for each in fields(TensorRow))


@dataclass(frozen=True)
class Cost:
    """`layers` is ranked, the costliest first."""

    sqnr_db: float
    metric: float | None
    samples: int
    inputs: Finding
    layers: tuple[LayerRow, ...]
    tensors: tuple[TensorRow, ...]
    notes: tuple[Finding, ...]
    make_plan: Callable[[Target], MixedPlan] = field(repr=False)
    # Those made so far. The explorer shows the last.
    plans: list[MixedPlan] = field(default_factory=list)
    # Of the record, where the quantized graph came from one.
    method: str | None = None
