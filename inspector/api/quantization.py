"""What quantizing cost, layer by layer."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.api.explore import display_tabs, explore_tabs, report_tabs
from inspector.api.tables import data_frame
from inspector.errors import InspectorError
from inspector.quantization.result import LAYER_COLUMNS, TENSOR_COLUMNS, Cost
from inspector.stages.names import FLOAT, graph_name, method_named, stage_graphs
from inspector.views.quantization import cost_document, cost_tab, cost_text

if TYPE_CHECKING:
    import pandas as pd

    from inspector.api.run import Run
    from inspector_widgets.widget import Explorer

_TITLE = "Quantization"


class QuantizationCost:
    """What `quantization_cost` and `Run.quantization` return. In a notebook it displays as a tab."""

    def __init__(self, cost: Cost) -> None:
        self._cost = cost

    @property
    def sqnr_db(self) -> float:
        """Of the whole quantized model's output, against the float model's."""
        return self._cost.sqnr_db

    @property
    def metric(self) -> float | None:
        """Your metric for the whole quantized model, averaged over the samples."""
        return self._cost.metric

    @property
    def notes(self) -> list[str]:
        return list(self._cost.notes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each layer, the costliest to the output first."""
        floats = ["metric", "weight_sqnr_db", "activation_sqnr_db", "clipped", "range_used"]
        return data_frame(LAYER_COLUMNS, map(asdict, self._cost.layers), floats=floats)

    @cached_property
    def tensors(self) -> pd.DataFrame:
        """One row for each quantized input, weight and output of each layer."""
        return data_frame(TENSOR_COLUMNS, map(asdict, self._cost.tensors), floats=["range_low", "range_high"])

    def explore(self) -> Explorer:
        """The tab, as an ipywidget."""
        return explore_tabs(_TITLE, [cost_tab(self._cost)])

    def report(self, path: str | os.PathLike[str], *, tensors: bool = True, source: bool = True) -> Path:
        """Writes the tab as one offline HTML file, on request without value ranges or source paths."""
        return report_tabs(_TITLE, [cost_tab(self._cost)], path, tensors=tensors, source=source)

    def to_dict(self) -> dict[str, Any]:
        """What `etinspect quantization --json` writes."""
        return cost_document(self._cost)

    def __repr__(self) -> str:
        return cost_text(self._cost)

    def _ipython_display_(self) -> None:
        display_tabs(_TITLE, [cost_tab(self._cost)], repr(self))


def quantization_cost(
    float_model: Any,
    quantized: Any,
    inputs: Any,
    *,
    metric: Callable[[Any, Any], Any] | None = None,
    operators: Mapping[str, Callable[..., Any]] | None = None,
) -> QuantizationCost:
    """Ranks a quantized model's layers by what each costs the output, and says what would help.

    float_model, quantized: each a module or an `ExportedProgram`; the second from `convert_pt2e` or
        torchao's `quantize_`. Neither is changed.
    inputs: one sample (a tensor, a tuple of arguments or a dictionary of keywords), or a list of samples.
    metric: `(output, float_output) -> number`, to rank by in place of the output's SQNR.
    operators: functions for operators that are not registered here, by name ("my_library.my_op").
    """
    from inspector.diff.input_sources import bound, flat_call
    from inspector.ir.origin import Origins
    from inspector.quantization.ranking import find_cost
    from inspector.replay.calls import ModelSignatures, read_calls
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
    return QuantizationCost(find_cost(original, stage, samples, metric, operators or {}))


def build_cost(
    run: Run,
    float_model: Any,
    method_name: str | None,
    inputs: Any,
    metric: Callable[[Any, Any], Any] | None,
    operators: Mapping[str, Callable[..., Any]] | None,
) -> QuantizationCost:
    method = method_named(run._methods, method_name)
    if float_model is None and FLOAT not in stage_graphs(method):
        raise InspectorError(
            f"{method.record.name} has no float graph of {method.name!r} to compare with. Pass the float "
            "model to Run.quantization, name an extra graph with --float, or let inspector.capture quantize."
        )
    float_model = FLOAT if float_model is None else float_model
    name = graph_name(method, float_model) if isinstance(float_model, str) else None
    from inspector.diff.input_sources import samples_of
    from inspector.quantization.ranking import find_cost
    from inspector.replay.from_torch import from_model
    from inspector.stages.in_place import without_writes
    from inspector.stages.steps import first_quantized_stage

    samples = samples_of(run._files, method, run._calls(inputs))
    stage = first_quantized_stage(method)
    if name:
        original = method.record.graph(name)
    else:
        original = from_model(float_model, samples[0].nested_for(stage.program), "the float model")
    cost = find_cost(without_writes(original), stage, samples, metric, operators or {})
    return QuantizationCost(replace(cost, method=method.name))
