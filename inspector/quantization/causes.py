"""Says why a layer is costly, by trying remedies on its costliest tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from inspector.quantization.layers import Layer, Use
from inspector.quantization.remedies import Remedy, remedies_for
from inspector.quantization.result import INPUT, ROUNDING
from inspector.quantization.statistics import decibels
from inspector.quantization.study import Study
from inspector.replay.calls import Call

# A remedy helps when it halves the noise. A less plain one must halve it again.
_HELPS = 0.5


@dataclass(frozen=True)
class LossCause:
    name: str
    advice: str


def explain(study: Study, samples: Sequence[Call], layers: Sequence[Layer]) -> dict[Layer, LossCause]:
    uses = {layer: use for layer in layers if (use := study.costliest_use(layer)) and study.output.of(layer)}
    remedies = {layer: remedies_for(layer, use, study.statistics[use.site]) for layer, use in uses.items()}
    study.try_remedies(samples, {each: uses[layer] for layer, found in remedies.items() for each in found})
    return {layer: _cause(study, use, remedies[layer]) for layer, use in uses.items()}


def _cause(study: Study, use: Use, remedies: list[Remedy]) -> LossCause:
    now = left = study.output.of(use)
    best = None
    for remedy in remedies:
        if study.output.of(remedy) < _HELPS * left:
            best, left = remedy, study.output.of(remedy)
    maker = study.layers.maker_of(use.site) if use.role == INPUT else None
    shared = f" That tensor is the output of {maker.name}." if maker else ""
    if best:
        gain = f"this tensor alone then leaves the output at {decibels(left):.1f} dB, not {decibels(now):.1f}"
        return LossCause(best.cause, f"{best.advice}: {gain}.{shared}")
    fact = f"This is the plain rounding of its {use.role} to {study.statistics[use.site].bits} bits"
    return LossCause(ROUNDING, f"{fact}. To avoid it, keep the layer in float.{shared}")
