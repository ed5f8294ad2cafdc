"""What quantizing cost, layer by layer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from inspector.api.plan import QuantizationPlan
from inspector.api.result import ResultWithJson
from inspector.api.tables import data_frame
from inspector.errors import InspectorError
from inspector.quantization.plan.result import Target
from inspector.quantization.result import LAYER_COLUMNS, TENSOR_COLUMNS, Cost
from inspector.views.plan import plan_view
from inspector.views.quantization import cost_view, layer_rows

if TYPE_CHECKING:
    import pandas as pd


class QuantizationCost(ResultWithJson[Cost]):
    """What `quantization_cost` and `Run.quantization` return."""

    @property
    def sqnr_db(self) -> float:
        """Of the whole quantized model's output, against the float model's."""
        return self._view.subject.sqnr_db

    @property
    def metric(self) -> float | None:
        """Your metric for the whole quantized model, averaged over the samples."""
        return self._view.subject.metric

    @property
    def notes(self) -> list[str]:
        return list(map(self._view.audience("python").sentence, self._view.subject.notes))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each layer, the costliest to the output first."""
        floats = ["metric", "weight_sqnr_db", "activation_sqnr_db", "clipped", "range_used"]
        return data_frame(
            LAYER_COLUMNS, layer_rows(self._view.subject, self._view.audience("python")), floats=floats
        )

    @cached_property
    def tensors(self) -> pd.DataFrame:
        """One row for each quantized input, weight and output of each layer."""
        return data_frame(
            TENSOR_COLUMNS, map(vars, self._view.subject.tensors), floats=["range_low", "range_high"]
        )

    def plan(
        self,
        *,
        sqnr_db: float | None = None,
        metric_bound: float | None = None,
        extra_bytes: float | None = None,
    ) -> QuantizationPlan:
        """Finds the cheapest set of layers to raise, and to what: a smaller group, 8 bits or float.

        sqnr_db: the least SQNR that the output should have.
        metric_bound: the worst score to accept, of this ranking's metric or else of the logits' KL.
        extra_bytes: the most that the weights may grow. Alone, it asks for the best plan of that size.
        """
        cost = self._view.subject
        cost.plans.append(cost.make_plan(Target(sqnr_db, metric_bound, extra_bytes)))
        return QuantizationPlan(replace(plan_view(cost.plans[-1], cost.method), methods=self._view.methods))


def quantization_cost(
    float_model: Any,
    quantized: Any,
    inputs: Any,
    *,
    metric: Callable[[Any, Any], Any] | None = None,
    operators: Mapping[str, Callable[..., Any]] | None = None,
    exact: bool | None = None,
) -> QuantizationCost:
    """Ranks a quantized model's layers by what each costs the output, and says what would help.

    float_model, quantized: each a module or an `ExportedProgram`; the second from `convert_pt2e` or
        torchao's `quantize_`. Neither is changed.
    inputs: one sample (a tensor, a tuple of arguments or a dictionary of keywords), or a list of samples.
    metric: `(output, float_output) -> number`, to rank by in place of the output's SQNR.
    operators: functions for operators that are not registered here, by name ("my_library.my_op").
    exact: True measures every layer. False estimates all from gradients and measures the costliest,
        which is the default for more than 40 layers without a metric.
    """
    from inspector.inputs.calls import ModelSignatures, read_calls
    from inspector.inputs.sources import bound, flat_call
    from inspector.ir.origin import Origins
    from inspector.quantization.ranking import find_cost
    from inspector.replay.from_torch import from_model
    from inspector.stages.compare import Stage
    from inspector.stages.in_place import without_writes

    calls = list(read_calls(inputs, ModelSignatures(float_model, are_samples=True)))
    if not calls:
        raise InspectorError("There are no inputs. Pass one sample, or a list of samples.")
    first = calls[0].args, calls[0].kwargs
    original = without_writes(from_model(float_model, first, "the float model"))
    program = without_writes(from_model(quantized, first, "the quantized model"))
    samples = [flat_call(bound(each, program, program.name), program, each.origin) for each in calls]
    stage = Stage("quantized", program, Origins(), is_aten=True)
    return QuantizationCost(cost_view(find_cost(original, stage, samples, metric, operators or {}, exact)))
