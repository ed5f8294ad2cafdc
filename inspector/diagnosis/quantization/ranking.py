"""Ranks the layers by what they cost the output, and says why."""

from __future__ import annotations

import math

from inspector.diagnosis.quantization.layers import Layer, Use
from inspector.diagnosis.quantization.remedies import Remedy, remedies_for
from inspector.diagnosis.quantization.result import INPUT, ROUNDING, WEIGHT, Cost, LayerRow, TensorRow
from inspector.diagnosis.quantization.statistics import decibels
from inspector.diagnosis.quantization.study import Metric, Study
from inspector.diagnosis.stages.compare import Stage
from inspector.diagnosis.stages.in_place import AliasEvaluator
from inspector.diagnosis.stages.samples import Samples
from inspector.errors import InspectorError
from inspector.formats.exported import ExportedGraph
from inspector.replay.operators import SuppliedOperators

# Remedies are tried for this many layers, and for any other with this share of the noise.
_ALWAYS_EXPLAINED, _NOTABLE_SHARE = 5, 0.05
# A remedy helps when it halves the noise. A less plain one must halve it again.
_HELPS = 0.5
# A layer whose input alone makes this share of its noise merely reads another layer's result.
_INHERITED = 0.8
# With all rounding off, this share of the whole noise may remain before the user is told.
_UNEXPLAINED = 0.01
_LISTED = 3


def find_cost(
    original: ExportedGraph,
    quantized: Stage,
    samples: Samples,
    metric: Metric | None,
    operators: SuppliedOperators,
) -> Cost:
    if metric is not None and not callable(metric):
        raise InspectorError(f"The metric {metric!r} is no function. Pass (output, float_output) -> number.")
    study = Study(original, quantized, AliasEvaluator(operators))
    study.measure(samples.values, metric)
    ranked = _ranked(study)
    shares = _shares({layer: study.output.of(layer) for layer in ranked})
    remedies = {
        layer: remedies_for(layer, use, study.statistics[use.site])
        for rank, layer in enumerate(ranked)
        if (rank < _ALWAYS_EXPLAINED or shares[layer] >= _NOTABLE_SHARE) and (use := _costliest(study, layer))
    }
    uses = {
        each: use for layer, found in remedies.items() if (use := _costliest(study, layer)) for each in found
    }
    study.try_remedies(samples.values, uses)
    return Cost(
        decibels(study.output.of(study.WHOLE)),
        study.metric.of(study.WHOLE) if metric else None,
        len(samples.values),
        samples.origin,
        tuple(_layer_row(study, quantized, layer, shares[layer], remedies.get(layer)) for layer in ranked),
        tuple(_tensor_row(study, layer, use) for layer in ranked for use in layer.uses),
        tuple(_notes(study)),
    )


def _harm(study: Study, layer: Layer) -> tuple[float, float]:
    """The user's metric counts by its distance from what the float model scores, so it may rise or fall."""
    distance = 0.0
    if study.metric:
        perfect, score = study.metric.of(study.UNROUNDED), study.metric.of(layer)
        distance = abs(score - perfect) if math.isfinite(perfect) else score if perfect < 0 else -score
    return math.inf if math.isnan(distance) else distance, study.output.of(layer)


def _ranked(study: Study) -> list[Layer]:
    """Two layers that share one costly tensor cost about the same. Then its maker comes first."""
    order = sorted(study.layers.all, key=lambda layer: _harm(study, layer), reverse=True)
    for layer in reversed(study.layers.all):
        maker = _inherits_from(study, layer)
        if maker and order.index(maker) > order.index(layer):
            is_close = study.output.of(maker) >= _INHERITED * study.output.of(layer)
            if is_close:
                order.remove(maker)
                order.insert(order.index(layer), maker)
    return order


def _inherits_from(study: Study, layer: Layer) -> Layer | None:
    use = _costliest(study, layer)
    if use and use.role == INPUT and study.output.of(use) >= _INHERITED * study.output.of(layer):
        return study.layers.maker_of(use.site)
    return None


def _costliest(study: Study, layer: Layer) -> Use | None:
    return max(layer.uses, key=study.output.of, default=None)


def _shares(noises: dict[Layer, float]) -> dict[Layer, float]:
    if any(map(math.isinf, noises.values())):
        noises = {layer: float(math.isinf(each)) for layer, each in noises.items()}
    total = sum(noises.values()) or 1.0
    return {layer: each / total for layer, each in noises.items()}


def _explained(study: Study, layer: Layer, use: Use, remedies: list[Remedy]) -> tuple[str, str]:
    now = left = study.output.of(use)
    best = None
    for remedy in remedies:
        if study.output.of(remedy) < _HELPS * left:
            best, left = remedy, study.output.of(remedy)
    maker = study.layers.maker_of(use.site) if use.role == INPUT else None
    shared = f" That tensor is the output of {maker.name}." if maker else ""
    if best:
        gain = f"this tensor alone then leaves the output at {decibels(left):.1f} dB, not {decibels(now):.1f}"
        return best.cause, f"{best.advice}: {gain}.{shared}"
    bits = study.statistics[use.site].bits
    advice = (
        f"This is the plain rounding of its {use.role} to {bits} bits. To avoid it, keep the layer in float."
    )
    return ROUNDING, advice + shared


def _layer_row(
    study: Study, stage: Stage, layer: Layer, share: float, remedies: list[Remedy] | None
) -> LayerRow:
    origin, use = stage.origins[layer.head], _costliest(study, layer)
    cause, advice = (None, None)
    if use and remedies is not None and study.output.of(layer):
        cause, advice = _explained(study, layer, use, remedies)
    weights = [study.statistics[each.site] for each in layer.uses if each.role == WEIGHT]
    activations = [study.statistics[each.site] for each in layer.uses if each.role != WEIGHT]
    return LayerRow(
        layer=layer.name,
        op=origin.aten_op,
        output_sqnr_db=decibels(study.output.of(layer)),
        share=share,
        metric=study.metric.of(layer) if study.metric else None,
        cause=cause,
        tensor=_label(layer, use) if use else None,
        advice=advice,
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
        *seen.seen,
    )


def _notes(study: Study) -> list[str]:
    notes = []
    if names := [layer.name for layer in study.strangers]:
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        notes.append(
            f"The float model has no weight that fits {', '.join(names[:_LISTED])}{more}, so the cost of "
            "those weights is left out. Is it the model that was quantized?"
        )
    left, whole = study.output.of(study.UNROUNDED), study.output.of(study.WHOLE)
    if left > max(_UNEXPLAINED * whole, 1e-9) or math.isinf(left):
        notes.append(
            f"With all the listed rounding turned off, the output is still at {decibels(left):.1f} dB from "
            "the float model's, and the ranking does not explain that part. The models differ otherwise, or "
            "something is quantized inside control flow or kept in integers."
        )
    return notes
