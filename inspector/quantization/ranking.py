"""Ranks the layers by what they cost the output, and says why."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from functools import partial

from inspector.findings import Finding, remark
from inspector.inputs.calls import Call
from inspector.inputs.sources import origin_of
from inspector.ir.graph import ExportedGraph
from inspector.quantization.causes import LossCause, explain
from inspector.quantization.gradients import NoGradientError, noise_directions
from inspector.quantization.layers import Layer, Use
from inspector.quantization.metric import Metric, check_metric
from inspector.quantization.plan.search import make_plan
from inspector.quantization.result import INPUT, ROUNDING, WEIGHT, Cost, LayerRow, TensorRow
from inspector.quantization.statistics import decibels
from inspector.quantization.study import Study
from inspector.replay.operators import SuppliedOperators
from inspector.stages.compare import Stage
from inspector.stages.in_place import AliasEvaluator

# Remedies are tried for this many layers, for any other with this share of the noise,
_ALWAYS_EXPLAINED, _NOTABLE_SHARE = 5, 0.05
# and for any whose costliest tensor uses less of its range than this, or is clipped more.
_LEAST_RANGE_USED, _MOST_CLIPPED = 0.05, 0.01
# A layer whose input alone makes this share of its noise merely reads another layer's result.
_INHERITED = 0.8
# With all rounding off, this share of the whole noise may remain before the user is told.
_UNEXPLAINED = 0.01
# A model with more layers than this gets estimates. This many of them are then measured,
_MOST_MEASURED, _SHORT_LIST = 40, 16
# and more for as long as an estimate stands this high in the ranking.
_CERTAIN = 10


def find_cost(
    original: ExportedGraph,
    quantized: Stage,
    samples: Sequence[Call],
    metric: Metric | None,
    operators: SuppliedOperators,
    exact: bool | None = None,
) -> Cost:
    check_metric(metric)
    study = Study(original, quantized, samples, metric, AliasEvaluator(operators))
    study.measure_whole()
    if exact is None:
        # A gradient knows nothing of the user's metric.
        exact = metric is not None or len(study.layers.all) <= _MOST_MEASURED
    if not exact:
        with contextlib.suppress(NoGradientError):
            estimates, own = study.estimate(noise_directions, study.sequences)
            study.output.update(estimates)
            study.own.update(own)
    if study.own:
        _measure_short_list(study)
    else:
        study.measure(study.layers.all)
    ranked = sorted(study.layers.all, key=lambda layer: _harm(study, layer), reverse=True)
    shares = _shares({layer: study.output.of(layer) for layer in ranked})
    notable = [
        each
        for rank, each in enumerate(ranked)
        if rank < _ALWAYS_EXPLAINED or shares[each] >= _NOTABLE_SHARE or _has_odd_range(study, each)
    ]
    makers = [maker for layer in notable if (maker := _inherits_from(study, layer))]
    causes = explain(study, [each for each in (*notable, *makers) if each in study.measured])
    study.rest()
    _put_makers_first(study, ranked, causes)
    return Cost(
        decibels(study.output.of(study.WHOLE)),
        study.metric.of(study.WHOLE) if metric else None,
        len(samples),
        origin_of(samples),
        tuple(_layer_row(study, quantized, layer, shares[layer], causes.get(layer)) for layer in ranked),
        tuple(_tensor_row(study, layer, use) for layer in ranked for use in layer.uses),
        tuple(_notes(study)),
        partial(make_plan, study, ranked),
    )


def _measure_short_list(study: Study) -> None:
    """An odd range can clip, which is no small error, so its layer is measured whatever its estimate."""
    length = _SHORT_LIST
    while True:
        ranked = sorted(study.layers.all, key=study.output.of, reverse=True)
        chosen = [*ranked[:length], *(each for each in ranked if _has_odd_range(study, each))]
        chosen += [maker for layer in chosen if (maker := _inherits_from(study, layer))]
        if not (pending := [each for each in dict.fromkeys(chosen) if each not in study.measured]):
            return
        study.measure(pending)
        length = _CERTAIN


def _has_odd_range(study: Study, layer: Layer) -> bool:
    use = study.costliest_use(layer)
    if use is None or use.role == WEIGHT:
        return False
    seen = study.statistics[use.site]
    return seen.range_used < _LEAST_RANGE_USED or seen.clipped_share > _MOST_CLIPPED


def _harm(study: Study, layer: Layer) -> tuple[float, float]:
    """The user's metric counts by its distance from what the float model scores, so it may rise or fall."""
    distance = 0.0
    if study.metric and layer in study.measured:
        perfect, score = study.metric.of(study.UNROUNDED), study.metric.of(layer)
        distance = abs(score - perfect) if math.isfinite(perfect) else score if perfect < 0 else -score
    return math.inf if math.isnan(distance) else distance, study.output.of(layer)


def _put_makers_first(study: Study, ranked: list[Layer], causes: dict[Layer, LossCause]) -> None:
    """A tensor with a bad range costs its maker and all its readers, and is mended at its maker."""
    for layer in reversed(study.layers.all):
        maker = _inherits_from(study, layer)
        if not maker or layer not in causes or maker not in causes:
            continue
        if causes[layer].name == causes[maker].name != ROUNDING and ranked.index(maker) > ranked.index(layer):
            ranked.remove(maker)
            ranked.insert(ranked.index(layer), maker)


def _inherits_from(study: Study, layer: Layer) -> Layer | None:
    use = study.costliest_use(layer)
    if use and use.role == INPUT and study.output.of(use) >= _INHERITED * study.output.of(layer):
        return study.layers.maker_of(use.site)
    return None


def _shares(noises: dict[Layer, float]) -> dict[Layer, float]:
    if any(map(math.isinf, noises.values())):
        noises = {layer: float(math.isinf(each)) for layer, each in noises.items()}
    total = sum(noises.values()) or 1.0
    return {layer: each / total for layer, each in noises.items()}


def _layer_row(study: Study, stage: Stage, layer: Layer, share: float, cause: LossCause | None) -> LayerRow:
    origin, use = stage.origins[layer.head], study.costliest_use(layer)
    weights = [study.statistics[each.site] for each in layer.uses if each.role == WEIGHT]
    activations = [study.statistics[each.site] for each in layer.uses if each.role != WEIGHT]
    return LayerRow(
        layer=layer.name,
        op=origin.aten_op,
        output_sqnr_db=decibels(study.output.of(layer)),
        share=share,
        metric=study.metric.of(layer) if layer in study.metric else None,
        cause=cause.name if cause else None,
        tensor=_label(layer, use) if use else None,
        advice=cause.advice if cause else (),
        own_sqnr_db=decibels(study.own.of(layer)),
        sqnr_db=decibels(study.accumulated.of(layer)),
        weight_sqnr_db=min((each.sqnr_db for each in weights), default=None),
        activation_sqnr_db=min((each.sqnr_db for each in activations), default=None),
        clipped=max((each.clipped_share for each in activations or weights), default=None),
        range_used=min((each.range_used for each in activations or weights), default=None),
        module=origin.module,
        source=origin.source,
        node=layer.head.name if stage.is_aten else origin.aten_node or layer.head.name,
        position=study.layers.all.index(layer),
        estimated=layer not in study.measured,
    )


def _label(layer: Layer, use: Use) -> str:
    alike = [each for each in layer.uses if each.role == use.role]
    return f"{use.role} {alike.index(use)}" if len(alike) > 1 else use.role


def _tensor_row(study: Study, layer: Layer, use: Use) -> TensorRow:
    site, seen = use.site, study.statistics[use.site]
    scales = (
        "dynamic"
        if site.is_dynamic
        else "per tensor"
        if seen.scale_count == 1
        else f"{seen.scale_count} scales"
    )
    grid = site.fixed_grid
    low, high = ((limit - grid[1]) * grid[0] if grid else None for limit in (seen.lowest, seen.highest))
    return TensorRow(
        layer.name,
        _label(layer, use),
        f"{seen.bits} bits, {scales}",
        decibels(study.output.of(use)),
        seen.sqnr_db,
        seen.clipped_share,
        seen.range_used,
        low,
        high,
        seen.seen[0],
        seen.seen[1],
        layer not in study.measured,
    )


def _notes(study: Study) -> list[Finding]:
    notes = []
    if names := tuple(layer.name for layer in study.strangers):
        notes.append(remark("no_float_weight", layers=names))
    left, whole = study.output.of(study.UNROUNDED), study.output.of(study.WHOLE)
    if left > max(_UNEXPLAINED * whole, 1e-9) or math.isinf(left):
        notes.append(remark("unexplained_noise", left=decibels(left)))
    return notes
