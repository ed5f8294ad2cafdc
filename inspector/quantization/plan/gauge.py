"""Measures a choice by replaying the whole model, and says what each rounded tensor costs by itself."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch

from inspector.numerics.outputs import noise
from inspector.quantization.gradients import NoGradientError, divergence_directions
from inspector.quantization.layers import Use
from inspector.quantization.metric import Metric, apply_metric
from inspector.quantization.plan.parts import Choice, Parts
from inspector.quantization.plan.result import KL, USER_METRIC
from inspector.quantization.study import Study

# An infinite cost would make every gain infinite, or no number.
_HIGHEST_COST = 1e6


@dataclass(frozen=True)
class Measurement:
    noise: float
    metric: float | None


class Gauge:
    def __init__(self, study: Study, parts: Parts) -> None:
        self._study, self._parts = study, parts
        self.has_logits = _returns_logits(study)
        self.metric: Metric | None = study.user_metric or (mean_divergence if self.has_logits else None)
        self.metric_name = USER_METRIC if study.user_metric else KL if self.has_logits else None
        # The last third checks the plan: of the sequences, or of the steps where there is only one.
        groups = study.sequences if len(study.sequences) > 1 else [[each] for each in study.sequences[0]]
        split = len(groups) - max(len(groups) // 3, 1)
        self.checking = tuple(index for group in groups[split:] for index in group)
        self.searching = tuple(index for group in groups[:split] for index in group) or self.checking
        self._readings: dict[Any, Measurement] = {}

    def read(self, choice: Choice, samples: tuple[int, ...]) -> Measurement:
        key = frozenset(choice.items()), samples
        if key not in self._readings:
            study, switches = self._study, self._parts.switches(choice)
            noises, scores = [], []
            for sequence in self._sequences(samples):
                steps = study.twin.run(study.inputs_of(sequence), switches)
                for index, outputs in zip(sequence, steps, strict=True):
                    if index in samples:
                        noises.append(noise(outputs, study.expected[index]))
                        if self.metric:
                            scores.append(apply_metric(self.metric, outputs, study.expected[index]))
            self._readings[key] = Measurement(fmean(noises), fmean(scores) if scores else None)
        return self._readings[key]

    def perfect_score(self) -> float:
        """What the float model scores against itself."""
        study = self._study
        return study.metric.of(study.UNROUNDED) if study.user_metric else 0.0

    def costs(self, *, by_metric: bool) -> dict[Use, float]:
        """On the search's samples. Only their proportions matter."""
        study, table = self._study, self._study.output
        if by_metric and self.has_logits:
            with contextlib.suppress(NoGradientError):
                table, _ = study.estimate(divergence_directions, self._sequences(self.searching))
        uses = [use for layer in study.layers.all for use in layer.uses]
        costs = {use: min(self._searched(table[use]), _HIGHEST_COST) for use in uses}
        return self._weighted_by_metric(costs) if by_metric and study.user_metric else costs

    def _weighted_by_metric(self, costs: dict[Use, float]) -> dict[Use, float]:
        """Most layers alone do not move a metric such as accuracy, so their noise still counts a tenth."""
        study, perfect = self._study, self._searched(self._study.metric[self._study.UNROUNDED])
        harms = {
            layer: abs(self._searched(study.metric[layer]) - perfect)
            for layer in study.layers.all
            if layer in study.measured
        }
        total_harm, total_cost = sum(harms.values()), sum(costs.values())
        if not total_cost or not 0 < total_harm < math.inf:
            return costs
        weighted = {use: cost / total_cost / 10 for use, cost in costs.items()}
        for layer, harm in harms.items():
            own = sum(costs[use] for use in layer.uses) or 1.0
            for use in layer.uses:
                weighted[use] += harm / total_harm * costs[use] / own
        return weighted

    def _searched(self, by_sample: Sequence[float]) -> float:
        return fmean(by_sample[index] for index in self.searching)

    def _sequences(self, samples: Sequence[int]) -> list[list[int]]:
        """All steps that these samples need."""
        needed = (each for each in self._study.sequences if not set(each).isdisjoint(samples))
        return [[index for index in each if index <= samples[-1]] for each in needed]


def mean_divergence(output: Any, float_output: Any) -> float:
    """KL(float ‖ quantized) in nats, averaged over the positions."""
    sides = (each[0] if isinstance(each, tuple) else each for each in (float_output, output))
    true, other = (each.double().log_softmax(-1) for each in sides)
    terms = torch.where(true.isneginf(), 0.0, true.exp() * (true - other))
    return max(float(terms.sum(-1).mean().nan_to_num(math.inf, math.inf)), 0.0)


def _returns_logits(study: Study) -> bool:
    """Whether the first output has a score for each row of a table that the model looks tokens up in."""
    graph, output = study.stage.program.graph, next(iter(study.expected[0]), None)
    if not isinstance(output, torch.Tensor) or not output.is_floating_point() or not output.dim():
        return False
    lookups = [node for node in graph.nodes if "embedding" in node.base_op and node.inputs]
    tables = [meta.sizes for node in lookups if (meta := graph.tensors.get(node.inputs[0]))]
    # The largest table is the vocabulary. A square one could as well be followed by hidden states.
    rows, width = max(
        (each for each in tables if len(each) == 2), key=lambda each: each[0] or 0, default=(0, 0)
    )
    return rows == output.shape[-1] != width
