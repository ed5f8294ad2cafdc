"""A mixed-precision plan."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.result import ResultWithJson
from inspector.api.tables import data_frame
from inspector.quantization.plan.result import FRONTIER_COLUMNS, MixedPlan
from inspector.views.plan import plan_notes

if TYPE_CHECKING:
    import pandas as pd


class QuantizationPlan(ResultWithJson[MixedPlan]):
    """What `QuantizationCost.plan` returns. Its figures are measured on samples that the search left out."""

    @property
    def keep(self) -> dict[str, str]:
        """The layers to raise, and to what: "float", "int8", or a smaller group as in "int4, group 32"."""
        return {row.layer: row.keep for row in self._view.subject.rows}

    @property
    def reached(self) -> bool:
        """False where the target cannot be met. The plan is then the nearest that one can get."""
        return self._view.subject.reached

    @property
    def sqnr_db(self) -> float:
        """Of the planned model's output, against the float model's."""
        return self._view.subject.after.sqnr_db

    @property
    def metric(self) -> float | None:
        """Your metric for the planned model, or else the KL divergence of its logits."""
        return self._view.subject.after.metric

    @property
    def extra_bytes(self) -> int:
        return self._view.subject.after.extra_bytes

    @property
    def notes(self) -> list[str]:
        return list(map(self._view.audience("python").sentence, plan_notes(self._view.subject)))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each raised layer, the best gain for each byte first."""
        return data_frame(*self._view.table(self._view.audience("python")))

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """Error against size, for this plan and for others with smaller and larger budgets."""
        return data_frame(FRONTIER_COLUMNS, map(vars, self._view.subject.frontier), floats=["metric"])

    def apply(self, quantizer_or_config: Any) -> Any:
        """A quantizer or config that follows the plan, from the one that the model was quantized with.

        A PT2E quantizer, or a name that `capture` takes such as "int8", gives a quantizer for `prepare_pt2e`
        or `capture`. A torchao config gives a `FqnToConfig`, for `quantize_(model, config, filter_fn=None)`.
        What you pass is not changed.
        """
        from inspector.lowering.quantize import resolved
        from inspector.quantization.plan.apply import following

        is_name = isinstance(quantizer_or_config, str)
        given = resolved(quantizer_or_config, None).make() if is_name else quantizer_or_config
        return following(self._view.subject.assignments, given)
