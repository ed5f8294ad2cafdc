"""The parts of a model that a quantizer can raise on their own, and the tensors that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from inspector.ir.graph import Node
from inspector.quantization.layers import Layer, Use
from inspector.quantization.plan.levels import StoredWeight
from inspector.quantization.plan.result import FLOAT_LEVEL, Address, Level
from inspector.quantization.result import OUTPUT
from inspector.quantization.sites import Site
from inspector.quantization.study import Study
from inspector.quantization.twin import Rounding, Switches
from inspector.stages.compare import Stage


@dataclass(eq=False)
class Part:
    """A layer; or all calls of a module, since they share its weight."""

    name: str
    layers: list[Layer] = field(default_factory=list)
    # Also those of the views and poolings that pass its output on, on the same grid.
    uses: list[Use] = field(default_factory=list)
    weights: list[StoredWeight] = field(default_factory=list)
    # By the levels that it can be raised to, the cheapest first.
    extra_bytes: dict[Level, int] = field(default_factory=dict)


Choice = Mapping[Part, Level]


class Parts:
    def __init__(self, study: Study) -> None:
        self._study = study
        outputs = {use.site: layer for layer in study.layers.all for use in layer.uses if use.role == OUTPUT}
        self.root = _roots(study, set(outputs))
        carriers = {layer for site, layer in outputs.items() if self.root[site] is not site}
        self.all: list[Part] = []
        self.of_layer: dict[Layer, Part] = {}
        by_module: dict[str, list[Part]] = {}
        for layer in study.layers.all:
            if layer not in carriers and layer.uses and layer not in study.strangers:
                self._add(layer, by_module)
        for site, root in self.root.items():
            if root is not site and (part := self.of_layer.get(outputs[root])):
                part.uses.append(Use(OUTPUT, site))
        self.of_layer |= {
            layer: part
            for site, layer in outputs.items()
            if layer in carriers and (part := self.of_layer.get(outputs[self.root[site]]))
        }
        self._holders: dict[Site, dict[Part, None]] = {}
        for part in self.all:
            levels = part.weights[0].levels() if len(part.weights) == 1 else []
            sizes = {
                level: max(sum(each.size(level) - each.size(each.now) for each in part.weights), 0)
                for level in (*levels, FLOAT_LEVEL)
            }
            part.extra_bytes = dict(sorted(sizes.items(), key=lambda pair: pair[1]))
            for use in part.uses:
                self._holders.setdefault(self.root[use.site], {})[part] = None
        held = {use.site for part in self.all for use in part.uses}
        self._always = [Use("", site) for site in study.sites if site not in held]
        self._always += [use for layer in study.strangers for use in layer.uses]

    def holders_of(self, site: Site) -> list[Part]:
        """A tensor is float only when all of these are."""
        return list(self._holders.get(self.root[site], ()))

    def switches(self, choice: Choice) -> Switches:
        """The model with these parts raised."""
        uses = [use for part in self.all if choice.get(part) != FLOAT_LEVEL for use in part.uses]
        instead: dict[Site, Rounding] = {
            use.site: part.weights[0].rounding(level)
            for part, level in choice.items()
            for use in part.uses
            if level != FLOAT_LEVEL and use.site in self._study.weights
        }
        return Switches([*self._always, *uses], instead)

    def _add(self, layer: Layer, by_module: dict[str, list[Part]]) -> None:
        study, module = self._study, self._study.stage.origins[layer.head].module
        sites = [use.site for use in layer.uses if use.site in study.weights]
        weights = [StoredWeight(site, study.weights[site], study.statistics[site]) for site in sites]
        part = next((each for each in by_module.get(module, ()) if _same(each.weights, weights)), None)
        if part is None:
            self.all.append(part := Part(layer.name, weights=weights))
            by_module.setdefault(module, []).append(part)
        elif module and len(by_module[module]) == 1:
            part.name = module
        part.layers.append(layer)
        part.uses += layer.uses
        self.of_layer[layer] = part


def _same(first: list[StoredWeight], second: list[StoredWeight]) -> bool:
    if len(first) != 1 or len(second) != 1 or first[0].tensor.dim() < 2:
        return False
    return torch.equal(first[0].tensor, second[0].tensor)


def _roots(study: Study, made: set[Site]) -> dict[Site, Site]:
    """For each site, the layer's output whose grid it inherits, or else itself."""
    graph = study.stage.program.graph
    site_of = {value: site for site in study.sites for value in site.values}
    roots: dict[Site, Site] = {}
    for site in study.sites:
        node = graph.producers.get(site.source or "")
        earlier = [site_of[name] for name in node.inputs if name in site_of] if node else []
        inherits = len(earlier) == 1 and site.fixed_grid and earlier[0].fixed_grid == site.fixed_grid
        roots[site] = roots[earlier[0]] if inherits and roots.get(earlier[0]) in made else site
    return roots


def addresses(stage: Stage) -> dict[Node, Address]:
    found: dict[Node, Address] = {}
    calls: dict[tuple[str, str, str], Address] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for node in stage.program.graph.nodes:
        if "quantize" in node.base_op or "qparams" in node.base_op:
            continue
        origin = stage.origins[node]
        # An edge graph has several nodes for one call.
        op, call = (node.op, None) if stage.is_aten else (origin.aten_op, origin.aten_node)
        kind = origin.module, operator_name(op)
        key = (*kind, call or node.name)
        if key not in calls:
            calls[key] = Address(*kind, counts[kind])
            counts[kind] += 1
        found[node] = calls[key]
    return found


def operator_name(op: str) -> str:
    """`add` for `aten.add_.Tensor`."""
    return op.split(".")[:2][-1].rstrip("_")
