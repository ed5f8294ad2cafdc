"""Says why a layer is costly, by trying remedies on its costliest tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inspector.findings import Finding, remark
from inspector.quantization.channels import OddChannels, odd_channels
from inspector.quantization.layers import Layer, Use
from inspector.quantization.plan.parts import Parts
from inspector.quantization.remedies import Remedy, remedies_for
from inspector.quantization.result import INPUT, OUTLIERS, ROUNDING
from inspector.quantization.statistics import decibels
from inspector.quantization.study import Study
from inspector.quantization.twin import Rounding

# A remedy helps when it halves the noise. A less plain one must halve it again.
_HELPS = 0.5
# A small channel is named when it makes this share of its tensor's cost.
_CHANNEL_SHARE = 0.15


@dataclass(frozen=True)
class LossCause:
    name: str
    advice: tuple[Finding, ...]


def explain(study: Study, layers: Sequence[Layer]) -> dict[Layer, LossCause]:
    uses = {layer: use for layer in layers if (use := study.costliest_use(layer)) and study.output.of(layer)}
    remedies = {layer: remedies_for(layer, use, study.statistics[use.site]) for layer, use in uses.items()}
    channels = {layer: odd_channels(layer, use, study.statistics[use.site]) for layer, use in uses.items()}
    trials: dict[Any, tuple[Use, Rounding]] = {}
    for layer, use in uses.items():
        trials |= {each: (use, each.rounding) for each in remedies[layer]}
        trials |= {each: (use, each.rounding) for each in channels[layer]}
    study.try_roundings(trials)
    parts = Parts(study)
    return {layer: _cause(study, parts, use, remedies[layer], channels[layer]) for layer, use in uses.items()}


def _cause(
    study: Study, parts: Parts, use: Use, remedies: list[Remedy], channels: list[OddChannels]
) -> LossCause:
    now = left = study.output.of(use)
    best = None
    for remedy in remedies:
        if study.output.of(remedy) < _HELPS * left:
            best, left = remedy, study.output.of(remedy)
    maker = study.layers.maker_of(use.site) if use.role == INPUT else None
    shared = [remark("output_of_layer", layer=maker.name)] if maker else []
    named = _named_channels(study, use, channels, now if best and best.cause == OUTLIERS else left)
    if best:
        tried = remark("remedy_tried", remedy=best.advice, after=decibels(left), before=decibels(now))
        return LossCause(best.cause, (tried, *named, *shared))
    fact = remark("plain_rounding", role=use.role, bits=study.statistics[use.site].bits)
    holders = tuple(part.name for part in parts.holders_of(use.site))
    cure = remark("keep_all_in_float", layers=holders) if len(holders) > 1 else remark("keep_in_float")
    return LossCause(ROUNDING, (fact, cure, *named))


def _named_channels(study: Study, use: Use, channels: list[OddChannels], to_beat: float) -> list[Finding]:
    now, cost = study.output.of(use), study.output.of
    large = [each for each in channels if each.ratio > 1 and cost(each) < _HELPS * to_beat]
    small = [each for each in channels if each.ratio < 1 and cost(each) < (1 - _CHANNEL_SHARE) * now]
    if now - sum(now - cost(each) for each in small) >= _HELPS * to_beat:
        small = []
    return [
        remark(
            "large_channels" if each.ratio > 1 else "small_channels",
            channels=each.indices,
            role=use.role,
            times=max(each.ratio, 1 / each.ratio),
            after=decibels(cost(each)),
            before=decibels(now),
        )
        for each in (*large, *small)
    ]
