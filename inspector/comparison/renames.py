"""The new names of the old build's nodes and modules, so that times and sizes are compared like with like."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from inspector.comparison.layers import layers_in_record
from inspector.comparison.pairing import paired_layers
from inspector.mapping.method import Method
from inspector.profile.alignment import Renames


def renames_between(new: Mapping[str, Method], old: Mapping[str, Method]) -> Renames:
    nodes: dict[tuple[str | None, str], str] = {}
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for name in (name for name in new if name in old):
        ours, theirs = layers_in_record(new[name]), layers_in_record(old[name])
        successors = {before: layer for layer, before in paired_layers(ours, theirs).items()}
        new_modules = {layer.module for layer in ours}
        for before in theirs:
            layer = successors.get(before)
            if before.aten_node:
                nodes[name, before.aten_node] = (layer and layer.aten_node) or f"{before.aten_node} (removed)"
            if before.module and layer and layer.module:
                votes[before.module][layer.module] += 1
            elif before.module and before.module in new_modules:
                # Another module may have moved up into its name. Any layer that stayed outvotes this.
                votes[before.module][f"{before.module} (removed)"] += 0
    return Renames(nodes, {module: each.most_common(1)[0][0] for module, each in votes.items()})
