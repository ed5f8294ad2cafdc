"""Runs the trials: the whole model, each layer alone, each tensor alone, and the remedies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import torch

from inspector.diff.input_sources import bound
from inspector.errors import InspectorError
from inspector.ir.graph import ExportedGraph, refs_in
from inspector.progress import with_progress
from inspector.quantization.layers import Layer, Layers, Use
from inspector.quantization.remedies import Remedy
from inspector.quantization.result import WEIGHT
from inspector.quantization.sites import Site, find_sites, rounded
from inspector.quantization.statistics import SiteStatistics, noise
from inspector.quantization.twin import Twin, require_values
from inspector.quantization.weights import FloatWeights
from inspector.replay.calls import Call
from inspector.replay.evaluate import Evaluator
from inspector.stages.compare import Stage, is_quantized
from inspector.stages.frozen import varying_values
from inspector.stages.lockstep import GraphValues

Metric = Callable[[Any, Any], Any]


class Means(defaultdict[Any, list[float]]):
    """One number a sample, for each key."""

    def __init__(self) -> None:
        super().__init__(list)

    def of(self, key: Any) -> float:
        return fmean(self[key])


class Study:
    # Keys for the whole quantized model, and for it with all rounding off, against the float model.
    WHOLE, UNROUNDED = "whole", "unrounded"

    def __init__(self, original: ExportedGraph, quantized: Stage, evaluator: Evaluator) -> None:
        _check(original, quantized.program)
        self._original, self._program, self._evaluator = original, quantized.program, evaluator
        graph, varying = self._program.graph, varying_values(self._program)
        sites = find_sites(graph, varying)
        self.layers = Layers(graph, sites, varying, quantized.origins)
        # Layers whose weight has no counterpart in the float model. It stays rounded in every trial.
        self.strangers: list[Layer] = []
        weights = self._float_weights(quantized)
        self._sites = [site for site in sites if site.source or site in weights]
        for layer in self.layers.all:
            layer.uses = [use for use in layer.uses if use.site.source or use.site in weights]
        self._twin = Twin(self._program, self._sites, weights, evaluator)
        self.statistics = {use.site: SiteStatistics() for layer in self.layers.all for use in layer.uses}
        # Noise in the model's output, by layer, use or remedy; and in each layer's own result.
        self.output, self.own, self.accumulated, self.metric = Means(), Means(), Means(), Means()

    def _float_weights(self, quantized: Stage) -> dict[Site, torch.Tensor]:
        finder = FloatWeights(GraphValues(self._original, {}, self._evaluator))
        stored = GraphValues(self._program, {}, self._evaluator)
        found = {}
        for layer in self.layers.all:
            for site in (use.site for use in layer.uses if use.role == WEIGHT and not use.site.source):
                require_values([stored(site.values[0])], "the quantized model")
                grid = rounded(site, stored, self._evaluator)
                weight = finder.behind(grid, quantized.origins[layer.head].module)
                if weight is None:
                    self.strangers.append(layer)
                else:
                    found[site] = weight
        return found

    def measure(self, samples: Sequence[Call], metric: Metric | None) -> None:
        work = [(sample, layer) for sample in samples for layer in (None, *self.layers.all)]
        for sample, layer in with_progress(work, "Quantizing one layer at a time"):
            if layer is None:
                self._measure_whole(sample, metric)
            else:
                self._measure_layer(layer, metric)

    def try_remedies(self, samples: Sequence[Call], remedies: Mapping[Remedy, Use]) -> None:
        for sample in with_progress(samples if remedies else (), "Trying remedies"):
            self._twin.start(bound(sample, self._program, self._program.name))
            for remedy, use in remedies.items():
                self._record(remedy, self._twin.trial([use], self._twin.outputs, remedy.rounding))

    def costliest_use(self, layer: Layer) -> Use | None:
        return max(layer.uses, key=self.output.of, default=None)

    def _measure_whole(self, sample: Call, metric: Metric | None) -> None:
        twin, results = self._twin, [layer.result for layer in self.layers.all]
        names = list(refs_in(self._original.user_outputs))
        original = GraphValues(
            self._original, bound(sample, self._original, self._original.name), self._evaluator
        )
        values = self._evaluator.nodes(original.graph.cone(names), original, names)
        require_values(values.values(), "the float model")
        expected = [values[name] for name in names]
        twin.start(bound(sample, self._program, self._program.name))
        unrounded = list(map(twin.float_value, twin.outputs))
        if [getattr(each, "shape", ()) for each in unrounded] != [getattr(e, "shape", ()) for e in expected]:
            raise InspectorError(
                f"The outputs of {self._original.name} and {self._program.name} differ in number or shape. "
                "Pass the model that was quantized."
            )
        whole = twin.trial([Use("", site) for site in self._sites], [*twin.outputs, *results])
        outputs = [whole[name] for name in twin.outputs]
        self.output[self.WHOLE].append(noise(outputs, expected))
        self.output[self.UNROUNDED].append(noise(unrounded, expected))
        if metric:
            self.metric[self.WHOLE].append(_apply(metric, outputs, expected))
            self.metric[self.UNROUNDED].append(_apply(metric, unrounded, unrounded))
        for layer in self.layers.all:
            self.accumulated[layer].append(noise([whole[layer.result]], [twin.float_value(layer.result)]))
        for site, statistics in self.statistics.items():
            if not (site.is_weight and statistics.noises):
                tensor = twin.float_value(site.values[0])
                statistics.add(tensor, twin.on_grid(site, tensor))

    def _measure_layer(self, layer: Layer, metric: Metric | None) -> None:
        twin = self._twin
        alone = twin.trial(layer.uses, [*twin.outputs, layer.result])
        self._record(layer, alone)
        self.own[layer].append(noise([alone[layer.result]], [twin.float_value(layer.result)]))
        if metric:
            sides = [alone[name] for name in twin.outputs], list(map(twin.float_value, twin.outputs))
            self.metric[layer].append(_apply(metric, *sides))
        for use in layer.uses:
            self._record(use, alone if len(layer.uses) == 1 else twin.trial([use], twin.outputs))

    def _record(self, key: Any, values: Mapping[str, Any]) -> None:
        names = self._twin.outputs
        self.output[key].append(noise([values[n] for n in names], list(map(self._twin.float_value, names))))


def _apply(metric: Metric, outputs: list[Any], references: list[Any]) -> float:
    # Later trials need these tensors, whatever the user's function does to its own.
    sides = [
        [e.clone() if isinstance(e, torch.Tensor) else e for e in side] for side in (outputs, references)
    ]
    result = metric(*(side[0] if len(side) == 1 else tuple(side) for side in sides))
    try:
        return float(result)
    except (TypeError, ValueError, RuntimeError):
        raise InspectorError(
            f"The metric returned a {type(result).__name__} that is not one number. Take its .mean()."
        ) from None


def _check(original: ExportedGraph, quantized: ExportedGraph) -> None:
    if not is_quantized(quantized.graph):
        raise InspectorError(
            f"There are no quantize or dequantize operators in {quantized.name}. "
            "Pass the float model first, and then the result of convert_pt2e or quantize_."
        )
    counts = [sum("dequantize" in node.op for node in each.graph.nodes) for each in (original, quantized)]
    if counts[0] and counts[0] >= counts[1]:
        raise InspectorError(
            f"There are quantized operators in {original.name} too. torchao's quantize_ changes a model "
            "in place: quantize a copy.deepcopy of it."
        )
    if any(
        "batch_norm" in node.op and node.arg("training") and node.arg("running_mean")
        for node in original.graph.nodes
    ):
        raise InspectorError(
            f"A batch norm of {original.name} is in training mode. Call .eval() on the model."
        )
