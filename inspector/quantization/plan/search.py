"""Searches for a plan. The forecast proposes, and a replay of the whole model decides."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from inspector.errors import InspectorError
from inspector.findings import Finding, remark, warning
from inspector.progress import with_progress
from inspector.quantization.layers import Layer
from inspector.quantization.plan.forecast import Forecast, size_of
from inspector.quantization.plan.gauge import Gauge
from inspector.quantization.plan.parts import Choice, Part, Parts, addresses
from inspector.quantization.plan.result import (
    FLOAT_LEVEL,
    Assignment,
    FrontierRow,
    Level,
    MixedPlan,
    RaisedRow,
    Target,
)
from inspector.quantization.result import INPUT
from inspector.quantization.statistics import decibels
from inspector.quantization.study import Study

# Budgets are tried on a ladder with this ratio between its rungs.
_RUNG = 1.02
# A layer is tried at a lower level where the forecast misses the target by no more than this factor.
_WORTH_TRYING, _MOST_LOWERINGS = 1.25, 16
_FRONTIER_SHARES = (0.01, 0.03, 0.1, 0.25, 0.5)


def make_plan(study: Study, ranked: Sequence[Layer], target: Target) -> MixedPlan:
    try:
        return _Search(study, ranked, target).plan()
    finally:
        study.rest()


class _Search:
    def __init__(self, study: Study, ranked: Sequence[Layer], target: Target) -> None:
        self._study, self._target = study, target
        self._parts = parts = Parts(study)
        self._gauge = gauge = Gauge(study, parts)
        if target.metric_bound is not None and gauge.metric is None:
            raise InspectorError(
                "metric_bound= needs a metric, and this model returns no logits. Pass metric= when you rank "
                "the layers, or plan with sqnr_db=."
            )
        self._by_metric = target.sqnr_db is None and gauge.metric is not None
        self._forecast = Forecast(parts, gauge.costs(by_metric=self._by_metric))
        self._within = cache(self._forecast.within)
        self._ranked = list(dict.fromkeys(parts.of_layer[each] for each in ranked if each in parts.of_layer))
        self._all_float: Choice = dict.fromkeys(parts.all, FLOAT_LEVEL)
        self._budget = min(
            size_of(self._all_float), math.inf if target.extra_bytes is None else target.extra_bytes
        )
        self._sign = self._direction()
        self._limit: float | None = None
        if target.sqnr_db is not None:
            self._limit = 10 ** min(-target.sqnr_db / 10, 300)
        elif target.metric_bound is not None:
            self._limit = self._sign * target.metric_bound
        self._notes: list[Finding] = []

    def plan(self) -> MixedPlan:
        gauge = self._gauge
        choice = self._best_within(self._budget) if self._limit is None else self._for_target()
        reached = self._limit is None or self._meets(choice, [gauge.checking])
        if gauge.searching == gauge.checking:
            self._notes.append(warning("plan_unchecked"))
        after = replace(self._point(choice), chosen=True)
        budgets = [share * size_of(self._all_float) for share in _FRONTIER_SHARES]
        others = [{}, *map(self._within, budgets)]
        points = [self._point(each) for each in with_progress(others, "Measuring the frontier")]
        frontier = {(each.extra_bytes, each.layers): each for each in (*points, after)}
        return MixedPlan(
            target=self._target,
            reached=reached,
            before=points[0],
            after=after,
            metric_name=gauge.metric_name,
            rows=tuple(sorted(self._rows(choice), key=lambda row: (-row.gain_per_mb, -row.gain))),
            frontier=tuple(frontier[key] for key in sorted(frontier)),
            assignments=tuple(self._assignments(choice)),
            weight_bytes=sum(each.size(each.now) for part in self._parts.all for each in part.weights),
            search_samples=len(gauge.searching),
            check_samples=len(gauge.checking),
            notes=tuple(self._notes),
        )

    def _direction(self) -> int:
        """1 where a lower score is better. The float model's own score is the best there is."""
        if not self._by_metric or not self._study.user_metric:
            return 1
        perfect, worse = self._gauge.perfect_score(), self._study.metric.of(self._study.WHOLE)
        if worse == perfect and self._target.metric_bound is not None:
            worse = self._target.metric_bound
        return -1 if worse < perfect else 1

    def _loss(self, choice: Choice, samples: tuple[int, ...]) -> float:
        reading = self._gauge.read(choice, samples)
        loss = (
            self._sign * reading.metric if self._by_metric and reading.metric is not None else reading.noise
        )
        return math.inf if math.isnan(loss) else loss

    def _meets(self, choice: Choice, sets: Sequence[tuple[int, ...]]) -> bool:
        return all(self._limit is not None and self._loss(choice, each) <= self._limit for each in sets)

    def _for_target(self) -> Choice:
        searching, checking = self._gauge.searching, self._gauge.checking
        fits_all = self._budget == size_of(self._all_float)
        nearest = self._all_float if fits_all else self._best_within(self._budget)
        if not self._meets(nearest, [searching, checking]):
            return nearest
        choice = self._cheapest(nearest, [searching])
        if not self._meets(choice, [checking]):
            missed = self._point(choice)
            self._notes.append(remark("plan_extended", size=missed.extra_bytes, reached=missed.sqnr_db))
            choice = self._cheapest(nearest, [searching, checking], least=size_of(choice))
        return choice

    def _best_within(self, budget: float) -> Choice:
        choices = [self._within(budget), *(path[-1] for path in self._tops(budget))]
        return min(choices, key=lambda each: (self._loss(each, self._gauge.searching), size_of(each)))

    def _cheapest(self, fallback: Choice, sets: Sequence[tuple[int, ...]], least: int = 0) -> Choice:
        """`fallback` is known to meet the target."""
        if self._meets({}, sets):
            return {}
        budgets = [float(least)]
        smallest = min(
            (size for part in self._ranked for size in part.extra_bytes.values() if size), default=1
        )
        while budgets[-1] < self._budget:
            budgets.append(min(max(budgets[-1] * _RUNG, smallest), self._budget))
        rung = bisect_left(budgets, True, key=lambda budget: self._meets(self._within(budget), sets))
        choice = self._lowered(self._within(budgets[rung]) if rung < len(budgets) else fallback, sets)
        for path in self._tops(size_of(choice) - 1):
            if self._meets(path[-1], sets):
                first = bisect_left(path, True, hi=len(path) - 1, key=lambda each: self._meets(each, sets))
                choice = min(choice, self._lowered(path[first], sets), key=size_of)
        return choice

    def _tops(self, budget: float) -> Iterator[list[Choice]]:
        """The ranking's first layers, one more each time: in float, and in 8 bits where they have fewer."""
        for wanted in (FLOAT_LEVEL, Level(8)):
            path: list[Choice] = [{}]
            for part in self._ranked:
                longer = {**path[-1], part: wanted if wanted in part.extra_bytes else FLOAT_LEVEL}
                if size_of(longer) > budget:
                    break
                path.append(longer)
            yield path

    def _lowered(self, choice: Choice, sets: Sequence[tuple[int, ...]]) -> Choice:
        """Takes back what the target does not need, the largest first."""
        trials = 0
        for part in sorted(choice, key=lambda each: each.extra_bytes[choice[each]], reverse=True):
            others = {each: level for each, level in choice.items() if each is not part}
            cheaper = [
                each for each, size in part.extra_bytes.items() if size < part.extra_bytes[choice[part]]
            ]
            for lower in (others, *({**others, part: level} for level in cheaper)):
                if trials < _MOST_LOWERINGS and self._might_meet(lower, choice, sets):
                    trials += 1
                    if self._meets(lower, sets):
                        choice = lower
                        break
        return choice

    def _might_meet(self, lower: Choice, choice: Choice, sets: Sequence[tuple[int, ...]]) -> bool:
        best = self._sign * self._gauge.perfect_score() if self._by_metric else 0.0
        if self._limit is None or not math.isfinite(best):
            return True
        measured = max(self._loss(choice, each) for each in sets) - best
        now, then = self._forecast.error(choice), self._forecast.error(lower)
        # Where nothing is left rounded, the forecast takes its scale from the model as it is.
        if not now:
            measured, now = self._loss({}, sets[0]) - best, self._forecast.error({})
        return measured * then <= _WORTH_TRYING * (self._limit - best) * now

    def _point(self, choice: Choice) -> FrontierRow:
        reading = self._gauge.read(choice, self._gauge.checking)
        return FrontierRow(size_of(choice), decibels(reading.noise), reading.metric, len(choice), False)

    def _rows(self, choice: Choice) -> Iterator[RaisedRow]:
        stage, total = self._study.stage, self._forecast.error({}) or 1.0
        for part, gain in self._forecast.gains(choice).items():
            head, size = part.layers[0].head, part.extra_bytes[choice[part]]
            origin = stage.origins[head]
            yield RaisedRow(
                layer=part.name,
                now=self._level_of(part).name,
                keep=choice[part].name,
                extra_bytes=size,
                gain=gain / total,
                gain_per_mb=gain / total / (size / 1e6) if size else math.inf,
                op=origin.aten_op,
                module=origin.module,
                source=origin.source,
                node=head.name if stage.is_aten else origin.aten_node or head.name,
            )

    def _level_of(self, part: Part) -> Level:
        return part.weights[0].now if part.weights else Level(self._study.statistics[part.uses[0].site].bits)

    def _assignments(self, choice: Choice) -> Iterator[Assignment]:
        address_of = addresses(self._study.stage)
        for part in self._parts.all:
            yield Assignment(
                part.name,
                tuple(address_of[layer.head] for layer in part.layers),
                part.weights[0].now.bits if part.weights else None,
                any(use.role == INPUT for use in part.uses),
                choice.get(part),
            )
