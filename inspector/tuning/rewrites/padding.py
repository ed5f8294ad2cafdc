"""Zero padding moves into the convolution that reads it, which spares a copy and two changes of layout."""

from __future__ import annotations

from torch import fx

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    arguments,
    aten,
    calls,
    redirect,
)


def merge_padding(module: fx.GraphModule) -> list[fx.Node]:
    """Adds a symmetric padding with zeros to the convolution's own."""
    changed = []
    for node in calls(module, aten.conv1d.default, aten.conv2d.default):
        given, axes = arguments(node), 1 if node.target == aten.conv1d.default else 2
        pad = given["input"]
        if pad.target not in (aten.pad.default, aten.constant_pad_nd.default):
            continue
        how = arguments(pad)
        # They come in pairs, from the last axis backward.
        amounts = [*how["pad"], *[0] * (2 * axes - len(how["pad"]))]
        if (
            how.get("mode", "constant") == "constant"
            and not how["value"]
            and len(amounts) == 2 * axes
            and all(isinstance(each, int) and each >= 0 for each in amounts)
            and amounts[::2] == amounts[1::2]
        ):
            own = (list(given["padding"]) * axes)[:axes]
            padding = [first + second for first, second in zip(own, amounts[::-2], strict=True)]
            merged = given | {"input": pad.args[0], "padding": padding}
            changed += [pad, redirect(node, node.target, *merged.values())]  # type: ignore[arg-type]
    return changed


REWRITE = TuningChange(
    "padding inside the convolution",
    ChangeStep.REWRITE,
    merge_padding,
    condition="The padding is zeros, and equal on both sides of each spatial axis.",
    edit="nn.Conv2d(..., padding=p)  # in place of F.pad before it",
)
