"""Runs the trials: the whole model, each layer alone, each tensor alone, and the remedies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, product
from statistics import fmean
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.inputs.calls import Call
from inspector.inputs.sources import bound
from inspector.ir.control_flow import COND, MAP, SCAN
from inspector.ir.graph import ExportedGraph
from inspector.numerics.outputs import noise
from inspector.progress import with_progress
from inspector.quantization.gradients import Directions, Gradients, NoGradientError
from inspector.quantization.layers import Layer, Layers, Use
from inspector.quantization.metric import Metric, apply_metric
from inspector.quantization.result import WEIGHT
from inspector.quantization.sequences import Inputs, outputs_of, sequences_of
from inspector.quantization.sites import Site, find_sites, require_values, rounded
from inspector.quantization.statistics import SiteStatistics
from inspector.quantization.twin import Rounding, Switches, Twin, new_cache
from inspector.quantization.weights import FloatWeights
from inspector.replay.evaluate import Evaluator
from inspector.replay.weight_cache import WeightCache
from inspector.stages.compare import Stage, is_quantized
from inspector.stages.frozen import varying_values
from inspector.stages.lockstep import GraphValues


class Means(defaultdict[Any, list[float]]):
    """One number a sample, for each key."""

    def __init__(self) -> None:
        super().__init__(list)

    def of(self, key: Any) -> float:
        return fmean(self[key])


class Study:
    # Keys for the whole quantized model, and for it with all rounding off, against the float model.
    WHOLE, UNROUNDED = "whole", "unrounded"

    def __init__(
        self,
        original: ExportedGraph,
        quantized: Stage,
        samples: Sequence[Call],
        metric: Metric | None,
        evaluator: Evaluator,
    ) -> None:
        _check(original, quantized.program)
        self.stage, self.samples, self.user_metric = quantized, samples, metric
        self._original, self._program, self._evaluator = original, quantized.program, evaluator
        self.sequences = sequences_of(samples, self._program)
        graph, varying = self._program.graph, varying_values(self._program, with_buffers=True)
        sites = find_sites(graph, varying)
        self.layers = Layers(graph, sites, varying, quantized.origins)
        # Layers whose weight has no counterpart in the float model. It stays rounded in every trial.
        self.strangers: list[Layer] = []
        self.statistics = {use.site: SiteStatistics() for layer in self.layers.all for use in layer.uses}
        self.weights: dict[Site, torch.Tensor] = {}
        cache = new_cache()
        self._find_float_weights(cache)
        self.sites = [site for site in sites if site.source or site in self.weights]
        for layer in self.layers.all:
            uses = dict.fromkeys(layer.uses)
            layer.uses = [use for use in uses if use.site.source or use.site in self.weights]
        self.twin = Twin(self._program, self.sites, self.weights, evaluator, cache)
        # Noise in the model's output, by layer, use or remedy; and in each layer's own result.
        self.output, self.own, self.accumulated, self.metric = Means(), Means(), Means(), Means()
        # The other layers have only estimates in `output`.
        self.measured: set[Layer] = set()
        # The float model's outputs, for each sample.
        self.expected: list[list[Any]] = []
        self._started: list[int] | None = None

    def _find_float_weights(self, cache: WeightCache) -> None:
        finder = FloatWeights(GraphValues(self._original, {}, self._evaluator))
        stored = GraphValues(self._program, {}, self._evaluator)
        for layer in self.layers.all:
            for site in (use.site for use in layer.uses if use.role == WEIGHT and not use.site.source):
                if site in self.weights:
                    continue
                grid = rounded(site, stored, self._evaluator)
                weight = finder.behind(grid, self.stage.origins[layer.head].module)
                if weight is None:
                    self.strangers.append(layer)
                else:
                    self.weights[site] = weight
                    self.statistics[site].add(weight, grid)
                    cache.get((site, None), partial(tuple, [grid.real]))

    def inputs_of(self, sequence: Sequence[int]) -> list[Inputs]:
        return [bound(self.samples[index], self._program, self._program.name) for index in sequence]

    def measure_whole(self) -> None:
        for sequence in with_progress(self.sequences, "Comparing the two models"):
            self._start(sequence)
            self._measure_whole(sequence)

    def measure(self, layers: Sequence[Layer]) -> None:
        """Replays the model for each of these layers, and for each of their tensors."""
        for key in (key for layer in layers for key in (layer, *layer.uses)):
            self.output.pop(key, None)
            self.own.pop(key, None)
        work = [(sequence, layer) for sequence in self.sequences for layer in layers]
        for sequence, layer in with_progress(work, "Quantizing one layer at a time"):
            self._start(sequence)
            self._measure_layer(layer)
        self.measured.update(layers)

    def estimate(self, directions: Directions, sequences: Sequence[list[int]]) -> tuple[Means, Means]:
        """The output's error for each layer and use, and each layer's own noise. Raises `NoGradientError`."""
        if any(node.op in (COND, MAP, SCAN) for node in self._program.graph.nodes):
            raise NoGradientError
        twin, output, own = self.twin, Means(), Means()
        count = sum(map(len, sequences))
        for sequence in with_progress(sequences, "Estimating all layers"):
            self._started = None
            inputs = self.inputs_of(sequence)
            gradients = Gradients(twin, self.layers.all, inputs, directions, count, seed=sequence[0])
            self._started = sequence
            for (at, step), layer in product(enumerate(twin.steps), self.layers.all):
                result = twin.locally(step, layer.uses, layer.result)
                own[layer].append(noise([result], [twin.float_value(step, layer.result)]))
                output[layer].append(gradients.cost(at, layer, result))
                for use in layer.uses:
                    alone = result if len(layer.uses) == 1 else twin.locally(step, [use], layer.result)
                    output[use].append(gradients.cost(at, layer, alone))
        return output, own

    def try_roundings(self, trials: Mapping[Any, tuple[Use, Rounding]]) -> None:
        """Each rounds one use alone, in another way. Its noise goes into `output`, under the same key."""
        for sequence in with_progress(self.sequences if trials else (), "Trying remedies"):
            self._start(sequence)
            for key, (use, rounding) in trials.items():
                self._record(key, self.twin.trial(Switches([use], {use.site: rounding}), self.twin.outputs))

    def rest(self) -> None:
        self._started = None
        self.twin.rest()

    def costliest_use(self, layer: Layer) -> Use | None:
        return max(layer.uses, key=self.output.of, default=None)

    def _start(self, sequence: list[int]) -> None:
        if sequence != self._started:
            self.twin.start(self.inputs_of(sequence))
            self._started = sequence

    def _measure_whole(self, sequence: list[int]) -> None:
        twin, results = self.twin, [layer.result for layer in self.layers.all]
        floats = list(outputs_of(self._original, [self.samples[i] for i in sequence], self._evaluator))
        require_values(chain.from_iterable(floats), "the float model")
        if _shapes(floats[0]) != _shapes(twin.float_outputs(twin.steps[0])):
            raise InspectorError(
                f"The outputs of {self._original.name} and {self._program.name} differ in number or shape. "
                "Pass the model that was quantized."
            )
        self.expected += floats
        wholes = twin.trial(Switches([Use("", site) for site in self.sites]), [*twin.outputs, *results])
        for step, whole, expected in zip(twin.steps, wholes, floats, strict=True):
            outputs, unrounded = [whole[name] for name in twin.outputs], twin.float_outputs(step)
            self.output[self.WHOLE].append(noise(outputs, expected))
            self.output[self.UNROUNDED].append(noise(unrounded, expected))
            if self.user_metric:
                self.metric[self.WHOLE].append(apply_metric(self.user_metric, outputs, expected))
                self.metric[self.UNROUNDED].append(apply_metric(self.user_metric, unrounded, unrounded))
            for layer in self.layers.all:
                sides = [whole[layer.result]], [twin.float_value(step, layer.result)]
                self.accumulated[layer].append(noise(*sides))
            for site, statistics in self.statistics.items():
                if site.source and not (site.is_weight and statistics.noises):
                    tensor = twin.float_value(step, site.values[0])
                    statistics.add(tensor, twin.on_grid(step, site, tensor))
                    statistics.add_channels(tensor)

    def _measure_layer(self, layer: Layer) -> None:
        twin = self.twin
        alone = twin.trial(Switches(layer.uses), [*twin.outputs, layer.result])
        self._record(layer, alone)
        for step, values in zip(twin.steps, alone, strict=True):
            self.own[layer].append(noise([values[layer.result]], [twin.float_value(step, layer.result)]))
            if self.user_metric:
                sides = [values[name] for name in twin.outputs], twin.float_outputs(step)
                self.metric[layer].append(apply_metric(self.user_metric, *sides))
        for use in layer.uses:
            self._record(use, alone if len(layer.uses) == 1 else twin.trial(Switches([use]), twin.outputs))

    def _record(self, key: Any, steps: Sequence[Mapping[str, Any]]) -> None:
        twin = self.twin
        for step, values in zip(twin.steps, steps, strict=True):
            self.output[key].append(noise([values[name] for name in twin.outputs], twin.float_outputs(step)))


def _shapes(outputs: Sequence[Any]) -> list[Any]:
    return [getattr(each, "shape", ()) for each in outputs]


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
