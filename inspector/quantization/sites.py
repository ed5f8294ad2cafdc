"""The places where a graph rounds a tensor to a grid."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.findings import remark
from inspector.ir.graph import Graph, Node, Ref, refs_in
from inspector.numerics.grids import step_size
from inspector.replay.evaluate import Evaluator, Lookup
from inspector.replay.missing import Missing


@dataclass(eq=False)
class Site:
    """`source` is the float value that is rounded. A weight that is stored as integers has none."""

    source: str | None
    dequantize: Node
    is_weight: bool
    # True where the scale is chosen at run time.
    is_dynamic: bool
    # What leads from the source to the dequantized value.
    nodes: list[Node]
    # Every dequantized value of it: export makes one for each reader.
    values: list[str] = field(default_factory=list)

    @property
    def fixed_grid(self) -> tuple[float, int] | None:
        scale, zero_point = self.dequantize.arg("scale"), self.dequantize.arg("zero_point")
        return (scale, zero_point) if isinstance(scale, float) and isinstance(zero_point, int) else None


def is_dequantize(node: Node) -> bool:
    return node.base_op.startswith("dequantize_") and isinstance(node.arg("input"), Ref)


def find_sites(graph: Graph, varying: set[str]) -> list[Site]:
    """`varying` holds the values that an input affects."""
    sites: dict[Any, Site] = {}
    for node in filter(is_dequantize, graph.nodes):
        integers, result = node.arg("input").name, node.outputs[0]
        maker = graph.producers.get(integers)
        rounds = maker is not None and maker.base_op.startswith("quantize_")
        if not rounds and integers in varying:
            continue
        source = maker.arg("input").name if maker and rounds else None
        key = (source or integers, node.op, node.args[1:])
        if key not in sites:
            is_dynamic = any(name in varying for _, value in node.args[1:] for name in refs_in(value))
            nodes = graph.cone([result], {source}.__contains__)
            sites[key] = Site(source, node, result not in varying, is_dynamic, nodes)
        sites[key].values.append(result)
    return list(sites.values())


@dataclass(frozen=True)
class Rounded:
    """A tensor on its grid. `step` and `zero` broadcast over it, and `lowest` and `highest` are integers."""

    real: torch.Tensor
    step: torch.Tensor
    zero: torch.Tensor
    lowest: int
    highest: int
    scale_count: int

    @property
    def bits(self) -> int:
        return math.ceil(math.log2(self.highest - self.lowest + 1))


def rounded(site: Site, lookup: Lookup, evaluator: Evaluator) -> Rounded:
    node = site.dequantize
    values = evaluator.nodes(site.nodes, lookup, [*node.inputs, node.outputs[0]])
    real = values[node.outputs[0]]
    require_values([real], "the quantized model")
    named = {key: values[value.name] if isinstance(value, Ref) else value for key, value in node.args}
    scale = named.get("scale", named.get("scales"))
    zero = named.get("zero_point", named.get("zero_points"))

    def spread(parameter: Any) -> torch.Tensor:
        args = [parameter if key in ("scale", "scales") else value for key, value in named.items()]
        return torch.as_tensor(step_size(node, args, real))

    limits = torch.iinfo(named["input"].dtype) if not named["input"].is_floating_point() else None
    lowest, highest = named.get("quant_min"), named.get("quant_max")
    if lowest is None or highest is None:
        lowest, highest = (limits.min, limits.max) if limits else (-128, 127)
    count = scale.numel() if isinstance(scale, torch.Tensor) else 1
    return Rounded(real, spread(scale), spread(zero), int(lowest), int(highest), count)


def require_values(values: Any, owner: str) -> None:
    if missing := next((each for each in values if isinstance(each, Missing)), None):
        code = "random_output" if missing.unknowable else "missing_output"
        raise InspectorError(remark(code, model=owner, reason=missing.reason))
