"""The quantized graph with a switch at each site. With all of them off, it is the float model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.findings import remark
from inspector.ir.graph import ExportedGraph, Node, refs_in
from inspector.quantization.layers import Use
from inspector.quantization.sites import Rounded, Site, rounded
from inspector.replay.evaluate import Evaluator, Missing
from inspector.replay.from_torch import tensor_lookup
from inspector.replay.live_values import LiveValues

Rounding = Callable[[torch.Tensor], torch.Tensor]


class Twin:
    def __init__(
        self,
        program: ExportedGraph,
        sites: list[Site],
        float_weights: Mapping[Site, torch.Tensor],
        evaluator: Evaluator,
    ) -> None:
        self._evaluator, self._float_weights = evaluator, float_weights
        self._weights = cache(tensor_lookup(program))
        self._site_of = {value: site for site in sites for value in site.values}
        self.outputs = list(refs_in(program.user_outputs))
        ends = [*self.outputs, *(site.source for site in sites if site.source)]
        self._nodes = program.graph.cone(ends, self._site_of.__contains__)
        self._reads = {node: [self._through(name) for name in node.inputs] for node in self._nodes}
        self.baseline: dict[str, Any] = {}

    def start(self, inputs: Mapping[str, Any]) -> None:
        """Runs a sample in float, and keeps every value so that a trial replays only what it changes."""
        self.baseline = dict(inputs)
        for node in self._nodes:
            results = self._evaluator.node(node, self.float_value)
            self.baseline.update(zip(node.outputs, results, strict=True))
        require_values(map(self.float_value, self.outputs), "the quantized model")

    def float_value(self, name: str) -> Any:
        if site := self._site_of.get(name):
            return self.float_value(site.source) if site.source else self._float_weights[site]
        return self.baseline[name] if name in self.baseline else self._weights(name)

    def on_grid(self, site: Site, tensor: torch.Tensor) -> Rounded:
        return rounded(site, partial(self._lookup, site, tensor), self._evaluator)

    def trial(
        self, uses: Collection[Use], wanted: Collection[str], instead: Rounding | None = None
    ) -> dict[str, Any]:
        """Values with only these uses rounded: as the graph says, or by `instead`."""
        active = {(use.site, use.reader) for use in uses}
        reads_left = [*chain.from_iterable(self._reads.values()), *map(self._through, wanted)]
        changed = LiveValues(name for name, _ in reads_left)

        def value(reader: Node | None, name: str) -> Any:
            site = self._site_of.get(name)
            if site is None:
                return changed[name] if name in changed else self.float_value(name)
            tensor = value(reader, site.source) if site.source else self._float_weights[site]
            if active.isdisjoint([(site, None), (site, reader)]) or isinstance(tensor, Missing):
                return tensor
            if instead:
                return instead(tensor)
            result = site.dequantize.outputs[0]
            return self._evaluator.nodes(site.nodes, partial(self._lookup, site, tensor), [result])[result]

        for node, reads in self._reads.items():
            if any(
                name in changed or any((site, None) in active or (site, node) in active for site in sites)
                for name, sites in reads
            ):
                results = self._evaluator.node(node, partial(value, node))
                changed.keep(zip(node.outputs, results, strict=True))
            changed.release(name for name, _ in reads)
        found = {name: value(None, name) for name in wanted}
        require_values(found.values(), "the quantized model")
        return found

    def _lookup(self, site: Site, tensor: torch.Tensor, name: str) -> Any:
        return tensor if name == site.source else self.float_value(name)

    def _through(self, name: str) -> tuple[str, list[Site]]:
        """The float value behind a name, and the sites on the way."""
        sites = []
        while site := self._site_of.get(name):
            sites.append(site)
            if site.source is None:
                break
            name = site.source
        return name, sites


def require_values(values: Any, owner: str) -> None:
    if missing := next((each for each in values if isinstance(each, Missing)), None):
        code = "random_output" if missing.unknowable else "missing_output"
        raise InspectorError(remark(code, model=owner, reason=missing.reason))
