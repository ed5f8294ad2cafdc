"""Groups a quantized graph into layers: an operator, what is fused to it, and the tensors that it rounds."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from inspector.ir.graph import Graph, Node
from inspector.ir.origin import Origins
from inspector.numerics.families import Family, family_of
from inspector.quantization.result import INPUT, OUTPUT, WEIGHT
from inspector.quantization.sites import Site

# A backend computes these with the operator before them, which is why nothing is rounded in between.
_FUSED = ("relu", "relu6", "hardtanh", "clamp")


@dataclass(frozen=True)
class Use:
    """A site as one layer has it. An input is rounded for its `reader` alone, and others for all."""

    role: str
    site: Site
    reader: Node | None = None


@dataclass(eq=False)
class Layer:
    head: Node
    uses: list[Use] = field(default_factory=list)
    # The value that later layers read.
    result: str = ""
    name: str = ""


class Layers:
    def __init__(self, graph: Graph, sites: list[Site], varying: set[str], origins: Origins) -> None:
        self._graph, self._varying = graph, varying
        self._site_of = {value: site for site in sites for value in site.values}
        self._rounding = {site.source: site for site in sites if not site.is_dynamic and not site.is_weight}
        plumbing = [node for node in graph.nodes if "quantize" in node.base_op or "qparams" in node.base_op]
        self._plumbing = set(plumbing)
        heads = [node for node in graph.nodes if node.outputs and node not in self._plumbing]
        candidates = [self._layer_at(node) for node in heads if node.outputs[0] in varying]
        candidates += [self._layer_at(node) for node in heads if self._looks_up_constants(node)]
        self.all = self._chosen(candidates)
        self.all.sort(key=lambda layer: graph.order[layer.head])
        self._makers = {use.site: each for each in self.all for use in each.uses if use.role == OUTPUT}
        _name(self.all, origins)

    def maker_of(self, site: Site) -> Layer | None:
        """The layer that put a tensor on this grid, though it was pooled or reshaped since."""
        while site not in self._makers:
            node = self._graph.producers.get(site.source or "")
            earlier = self._site_of.get(node.inputs[0]) if node and node.inputs else None
            if not node or not earlier or family_of(node) is not Family.MOVES:
                return None
            if earlier.fixed_grid != site.fixed_grid:
                return None
            site = earlier
        return self._makers[site]

    def _looks_up_constants(self, node: Node) -> bool:
        """Such as an embedding of fixed positions, which is a layer though no input affects it."""
        return node.outputs[0] not in self._varying and (
            node.base_op == "embedding" or family_of(node) is not Family.MOVES
        )

    def _chosen(self, candidates: list[Layer]) -> list[Layer]:
        """A float operator between two layers also reads and makes rounded values, and is no layer."""

        def is_surely_one(layer: Layer) -> bool:
            roles = Counter(use.role for use in layer.uses)
            return bool(roles[WEIGHT] or (roles[INPUT] > 1 and roles[OUTPUT]))

        chosen = list(filter(is_surely_one, candidates))
        claimed = {use.site for layer in chosen for use in layer.uses}
        for role in (OUTPUT, INPUT):
            for layer in candidates:
                if any(use.role == role and use.site not in claimed for use in layer.uses):
                    chosen.append(layer)
                    claimed.update(use.site for use in layer.uses)
        return chosen

    def _layer_at(self, head: Node) -> Layer:
        layer = Layer(head)
        if family_of(head) is Family.MOVES and self._is_part_of_next(head):
            return layer
        bias = getattr(head.arg("self" if head.base_op == "addmm" else "bias"), "name", None)
        for value in head.inputs:
            if value != bias and (use := self._use_behind(head, value)):
                layer.uses.append(use)
        layer.result = value = head.outputs[0]
        while value not in self._rounding and (follower := self._follower(head, value)):
            value = follower.outputs[0]
        if site := self._rounding.get(value):
            layer.uses.append(Use(OUTPUT, site))
            layer.result = site.values[0]
        return layer

    def _is_part_of_next(self, node: Node) -> bool:
        readers = self._graph.consumers.get(node.outputs[0], [])
        return node.handle is not None and any(
            each.handle == node.handle and each not in self._plumbing for each in readers
        )

    def _use_behind(self, head: Node, value: str) -> Use | None:
        """Looks through the transposes of a weight, and the views that an edge graph wraps an operator in."""
        reader = head
        while value not in self._site_of:
            node = self._graph.producers.get(value)
            if node is None or not node.inputs or family_of(node) is not Family.MOVES:
                return None
            wraps = node.handle is not None and node.handle == head.handle
            if not wraps and (value in self._varying or node.base_op == "embedding"):
                return None
            reader, value = node, node.inputs[0]
        site = self._site_of[value]
        return Use(WEIGHT if site.is_weight else INPUT, site, reader)

    def _follower(self, head: Node, value: str) -> Node | None:
        readers = self._graph.consumers.get(value, [])
        if len(readers) != 1 or not readers[0].outputs or readers[0] in self._plumbing:
            return None
        node = readers[0]
        wraps = node.handle is not None and node.handle == head.handle
        return node if wraps or node.base_op.rstrip("_") in _FUSED or "batch_norm" in node.base_op else None


def _name(layers: list[Layer], origins: Origins) -> None:
    """A module's path where that is enough. Else with the operator, and the number of the call."""
    in_module = Counter(origins[layer.head].module for layer in layers)
    for layer in layers:
        origin = origins[layer.head]
        op = origin.aten_op.partition(".")[2].rstrip("_")
        is_leaf = (
            origin.module_class.startswith("torch.nn.modules.") and "container" not in origin.module_class
        )
        is_alone = in_module[origin.module] == 1
        has_weight = any(use.role == WEIGHT for use in layer.uses) and family_of(layer.head) is Family.PRODUCT
        is_whole = origin.module and (has_weight or is_leaf) and is_alone
        layer.name = origin.module if is_whole else f"{origin.module}: {op}".removeprefix(": ")
    totals = Counter(layer.name for layer in layers)
    seen: Counter[str] = Counter()
    for layer in layers:
        if totals[layer.name] > 1:
            seen[layer.name] += 1
            layer.name += f" #{seen[layer.name]}"
