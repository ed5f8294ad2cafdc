"""Recognizes a batch norm that only one build folded into the layer before it, as quantizing does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch

from inspector.comparison.layers import ComparedLayer
from inspector.numerics.outputs import agree
from inspector.replay.tensors import load_tensor


def folded_norms(
    layers: Sequence[ComparedLayer], counterparts: Mapping[ComparedLayer, ComparedLayer]
) -> dict[ComparedLayer, ComparedLayer]:
    """The batch norms of one build that the other has folded away, each with the layer before it."""
    found = {}
    for norm in (each for each in layers if "batch_norm" in each.op and each not in counterparts):
        before = next(iter(norm.inputs), None)
        if (
            isinstance(before, ComparedLayer)
            and before in counterparts
            and _is_fold(before, norm, counterparts[before])
        ):
            found[norm] = before
    return found


def _is_fold(layer: ComparedLayer, norm: ComparedLayer, folded: ComparedLayer) -> bool:
    if not layer.weights or not folded.weights or len(norm.weights) not in (2, 4):
        return False
    if any(each.is_quantized for each in folded.weights):
        # The values cannot be checked, and the layer is reported for its quantization in any case.
        return not any(each.is_quantized for each in layer.weights)
    (weight, *bias), actual = (
        sorted((load_tensor(each.stored) for each in side.weights), key=lambda tensor: -tensor.dim())
        for side in (layer, folded)
    )
    *affine, mean, variance = (load_tensor(each.stored) for each in norm.weights)
    if weight.shape[:1] != mean.shape or any(each.shape != mean.shape for each in bias):
        return False
    gain, shift = affine or (1.0, 0.0)
    scale = gain * torch.rsqrt(variance + dict(norm.attributes).get("eps", 0.0))
    expected = [weight * scale.reshape(-1, *[1] * (weight.dim() - 1)), (sum(bias) - mean) * scale + shift]
    return agree(actual, expected)
