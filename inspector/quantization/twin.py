"""The quantized graph with a switch at each site. With all of them off, it is the float model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch

from inspector.ir.graph import ExportedGraph, Node, refs_in
from inspector.quantization.layers import Use
from inspector.quantization.sequences import Inputs, state_of
from inspector.quantization.sites import Rounded, Site, require_values, rounded
from inspector.replay.evaluate import Evaluator, Interceptor, Lookup
from inspector.replay.from_torch import tensor_lookup
from inspector.replay.missing import Missing
from inspector.replay.weight_cache import WeightCache

Rounding = Callable[[torch.Tensor], torch.Tensor]
# Dequantizing a weight costs more than its product with a few tokens.
_CACHED_BYTES = 2**30


@dataclass(frozen=True)
class Switches:
    """The uses that are rounded: as the graph says, or by the function in `instead`."""

    uses: Collection[Use]
    instead: Mapping[Site, Rounding] = field(default_factory=dict)


class Twin:
    def __init__(
        self,
        program: ExportedGraph,
        sites: list[Site],
        float_weights: Mapping[Site, torch.Tensor],
        evaluator: Evaluator,
        cache_of_weights: WeightCache,
    ) -> None:
        self._evaluator, self._float_weights, self._cache = evaluator, float_weights, cache_of_weights
        self._weights = cache(tensor_lookup(program))
        self._site_of = {value: site for site in sites for value in site.values}
        self._state = state_of(program)
        self.outputs = list(refs_in(program.user_outputs))
        ends = [*self.outputs, *self._state.values(), *(site.source for site in sites if site.source)]
        self._nodes = program.graph.cone(ends, self._site_of.__contains__)
        self._reads = [[self._through(name) for name in node.inputs] for node in self._nodes]
        self._made_at = {name: at for at, node in enumerate(self._nodes) for name in node.outputs}
        self._last_read = {name: at for at, reads in enumerate(self._reads) for name, _ in reads}
        self._readers: dict[tuple[Site, Node | None], list[int]] = {}
        for at, reads in enumerate(self._reads):
            for site in (site for _, on_the_way in reads for site in on_the_way):
                self._readers.setdefault((site, None), []).append(at)
                self._readers.setdefault((site, self._nodes[at]), []).append(at)
        # Every float value, for each step of the sequence that was started.
        self.steps: list[dict[str, Any]] = []

    def start(self, sequence: Sequence[Inputs], intercept: Interceptor | None = None) -> None:
        """Runs a sequence in float, and keeps every value so that a trial replays only what it changes."""
        self.steps = []
        state: dict[str, Any] = {}
        for inputs in sequence:
            self.steps.append(values := {**inputs, **state})
            lookup = partial(self.float_value, values)
            for node in self._nodes:
                values.update(zip(node.outputs, self._evaluator.node(node, lookup, intercept), strict=True))
            require_values(map(lookup, self.outputs), "the quantized model")
            state = {holder: lookup(name) for holder, name in self._state.items()}

    def rest(self) -> None:
        """Frees the activations and the dequantized weights."""
        self.steps, self._cache = [], new_cache()

    def float_value(self, step: Inputs, name: str) -> Any:
        if site := self._site_of.get(name):
            return self.float_value(step, site.source) if site.source else self._float_weights[site]
        return step[name] if name in step else self._weights(name)

    def float_outputs(self, step: Inputs) -> list[Any]:
        return [self.float_value(step, name) for name in self.outputs]

    def on_grid(self, step: Inputs, site: Site, tensor: torch.Tensor) -> Rounded:
        return rounded(site, self._lookup(step, site, tensor), self._evaluator)

    def trial(self, switches: Switches, wanted: Collection[str]) -> list[dict[str, Any]]:
        """For each step of the started sequence. What the rounding does to the state reaches later steps."""
        return self._carried(self.steps, switches, wanted, is_afresh=False)

    def run(self, sequence: Sequence[Inputs], switches: Switches) -> list[list[Any]]:
        """The outputs of each step of any sequence. It keeps no activations."""
        found = self._carried(sequence, switches, self.outputs, is_afresh=True)
        return [[values[name] for name in self.outputs] for values in found]

    def locally(self, step: Inputs, uses: Collection[Use], name: str) -> Any:
        """One value of one step, with all before these uses in float."""
        return self._replay(step, {}, Switches(uses), [name], is_afresh=False)[name]

    def _carried(
        self, steps: Sequence[Inputs], switches: Switches, wanted: Collection[str], *, is_afresh: bool
    ) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        state: dict[str, Any] = {}
        for index, step in enumerate(steps):
            passed_on = self._state if index + 1 < len(steps) else {}
            values = self._replay(step, state, switches, [*wanted, *passed_on.values()], is_afresh=is_afresh)
            state = {
                holder: values[name]
                for holder, name in passed_on.items()
                if is_afresh or values[name] is not self.float_value(step, name)
            }
            found.append({name: values[name] for name in wanted})
        return found

    def _replay(
        self, step: Inputs, state: Inputs, switches: Switches, wanted: Collection[str], *, is_afresh: bool
    ) -> dict[str, Any]:
        active = {(use.site, use.reader) for use in switches.uses}
        direct = {at for key in active for at in self._readers.get(key, ())}
        kept = {self._through(name)[0] for name in wanted}
        changed = dict(state)

        def value(reader: Node | None, name: str) -> Any:
            site = self._site_of.get(name)
            if site is None:
                return changed[name] if name in changed else self.float_value(step, name)
            tensor = value(reader, site.source) if site.source else self._float_weights[site]
            if active.isdisjoint([(site, None), (site, reader)]) or isinstance(tensor, Missing):
                return tensor
            return self._round(step, site, tensor, switches.instead.get(site))

        first = 0 if is_afresh or state else min(direct, default=len(self._nodes))
        for at in range(first, max((self._made_at.get(name, -1) for name in kept), default=-1) + 1):
            node, reads = self._nodes[at], self._reads[at]
            if is_afresh or at in direct or any(name in changed for name, _ in reads):
                results = self._evaluator.node(node, partial(value, node))
                changed.update(zip(node.outputs, results, strict=True))
                for name, _ in reads:
                    if self._last_read[name] == at and name not in kept:
                        changed.pop(name, None)
        found = {name: value(None, name) for name in wanted}
        require_values(found.values(), "the quantized model")
        return found

    def _round(self, step: Inputs, site: Site, tensor: torch.Tensor, instead: Rounding | None) -> Any:
        def compute() -> tuple[Any]:
            if instead:
                return (instead(tensor),)
            result = site.dequantize.outputs[0]
            return (self._evaluator.nodes(site.nodes, self._lookup(step, site, tensor), [result])[result],)

        return (compute() if site.source else self._cache.get((site, instead), compute))[0]

    def _lookup(self, step: Inputs, site: Site, tensor: torch.Tensor) -> Lookup:
        return lambda name: tensor if name == site.source else self.float_value(step, name)

    def _through(self, name: str) -> tuple[str, list[Site]]:
        """The float value behind a name, and the sites on the way."""
        sites = []
        while site := self._site_of.get(name):
            sites.append(site)
            if site.source is None:
                break
            name = site.source
        return name, sites


def new_cache() -> WeightCache:
    """Its keys are a site, and the function that rounds it in place of the graph's own."""
    return WeightCache(_CACHED_BYTES)
