"""Evens out the channels around a layer, as SmoothQuant and cross-layer equalization do.

One scale serves all channels of an activation, so a few large ones leave the others only a few steps. A
layer computes the same when its input is divided by a factor for each channel and its weight is multiplied
by those factors. The same holds for its output.
"""

from __future__ import annotations

import copy
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import add_call, add_constant, arguments, aten, calls, constant_value, example

# A tensor is rescaled where one channel's peak is this many times the median channel's, or as far below it.
UNEVEN = 6.0


def rescale_channels(module: fx.GraphModule, samples: Any) -> fx.GraphModule:
    """Moves the unevenness of activations into the weights, which have a scale for each channel."""
    layers = [
        node
        for node in calls(module, aten.linear.default, aten.conv1d.default, aten.conv2d.default)
        if example(node).dtype == torch.float32
        and all(constant_value(each) is not None for each in node.args[1:3] if each is not None)
    ]
    for node, peaks in channel_peaks(module, layers, samples).items():
        rescale_layer(node, *map(unevenness, peaks))
    module.recompile()
    return module


def channel_peaks(module: fx.GraphModule, layers: Collection[fx.Node], samples: Any) -> dict[Any, Any]:
    """For each layer, the largest magnitude in each channel of its input, and of its output."""
    # Running the model writes to its state.
    observed, peaks = copy.deepcopy(module), dict[Any, Any]()
    by_name = {each.name: each for each in layers}

    def observing(layer: Any) -> Any:
        def run(x: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Any:
            result = layer.target(x, weight, *args, **kwargs)
            rows = (each.movedim(1 - weight.dim(), 0) for each in (x, result))
            now = [each.abs().reshape(len(each), -1).amax(1) for each in rows]
            peaks[layer] = list(map(torch.maximum, now, peaks.get(layer, now)))
            return result

        return run

    for node in observed.graph.nodes:
        if node.name in by_name:
            node.target = observing(by_name[node.name])
    observed.recompile()
    for args, kwargs in samples:
        observed(*args, **kwargs)
    return peaks


def unevenness(peaks: Tensor) -> Tensor | None:
    """Each channel's peak over the median one's, or `None` where the channels are even enough."""
    is_seen = (peaks > 0) & peaks.isfinite()
    ratios = torch.where(is_seen, peaks / peaks[is_seen].median(), 1.0).clamp(1e-4, 1e4)
    return ratios if ratios.max() > UNEVEN or ratios.min() < 1 / UNEVEN else None


def rescale_layer(node: Any, of_input: Tensor | None, of_output: Tensor | None) -> None:
    given = arguments(node)
    weight: Any = constant_value(given["weight"])
    bias, groups = constant_value(given["bias"]), given.get("groups", 1)
    spatial = [1] * (weight.dim() - 2)
    if of_input is not None:
        # The inputs of one output share its weight's scale, so they and the weight each take half the range.
        factors = of_input if weight.shape[1] == 1 else of_input.sqrt()
        by_group = weight.unflatten(0, (groups, -1)) * factors.reshape(groups, 1, -1, *spatial)
        weight = by_group.flatten(0, 1)
        node.update_arg(0, float_product(node, node.args[0], 1 / factors.reshape(-1, *spatial)))
    if of_output is not None:
        weight = weight / of_output.reshape(-1, 1, *spatial)
        if bias is not None:
            node.update_arg(2, add_constant(node, bias / of_output))
        product = float_product(node.next, node, of_output.reshape(-1, *spatial))
        node.replace_all_uses_with(product, delete_user_cb=lambda user: user is not product)
    if of_input is not None or of_output is not None:
        node.update_arg(1, add_constant(node, weight))


def float_product(before: fx.Node, tensor: Any, factors: Tensor) -> fx.Node:
    """A quantizer must leave it in float, or it would round the uneven tensor after all."""
    node = add_call(before, aten.mul.Tensor, tensor, add_constant(before, factors))
    node.meta |= {"val": example(tensor), "stays_float": True}
    return node


RESCALING = TuningChange("rescaled channels", ChangeStep.RESCALING, rescale_channels)
