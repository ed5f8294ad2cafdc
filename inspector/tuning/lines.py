"""Which of the user's lines a rewrite touches, and what those cost on portable kernels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import fx

from inspector.backends.portable import PORTABLE
from inspector.ir.origin import oldest_name
from inspector.lowering.rebuild import root_name
from inspector.profile.analysis import Analysis
from inspector.replay.from_torch import origin_of
from inspector.tuning.change import TuningChange
from inspector.tuning.result import LineGain

# By method and a node's oldest name.
NodeTimes = Mapping[tuple[str, str], float]


@dataclass(frozen=True)
class TouchedLine:
    source: str | None
    # That of the first node. Where there is no line, as in an `nn.Sequential`, it is all that is known.
    module: str
    code: str
    nodes: tuple[tuple[str, str], ...]

    def cost(self, times: NodeTimes) -> float:
        return sum(times.get(each, 0.0) for each in self.nodes)


def portable_times(analysis: Analysis) -> NodeTimes:
    times: dict[tuple[str, str], float] = defaultdict(float)
    for index, time in analysis.typical.items():
        event = analysis.timings.events[index]
        known = analysis.maps.get(event.method or "")
        info = known.instructions.get(event.instruction) if known and event.instruction is not None else None
        if info and info.backend == PORTABLE:
            for node in info.nodes:
                times[info.method, oldest_name(node)] += time / len(info.nodes)
    return times


def touched_lines(rewrite: TuningChange, modules: Mapping[str, fx.GraphModule]) -> list[TouchedLine]:
    """Applies the rewrite to the modules. The list is empty where its condition holds nowhere."""
    found: dict[str, TouchedLine] = {}
    for method, module in modules.items():
        with torch.no_grad():
            changed = rewrite.function(module)
        for node in changed:
            origin = origin_of(node)
            key, code = origin.source or origin.module, origin.frame.text if origin.frame else ""
            line = found.get(key, TouchedLine(origin.source, origin.module, code, ()))
            nodes = tuple(dict.fromkeys([*line.nodes, (method, root_name(node))]))
            found[key] = TouchedLine(line.source, line.module, line.code, nodes)
    return list(found.values())


def line_gains(
    touched: Sequence[tuple[TuningChange, TouchedLine]], times: NodeTimes, seconds_saved: float | None
) -> list[LineGain]:
    """A gain is measured for a whole candidate. Its lines share it by what they cost before."""
    weights = [line.cost(times) for _, line in touched]
    weights = weights if any(weights) else [float(len(line.nodes)) for _, line in touched]
    return [
        LineGain(
            change.name,
            line.source,
            line.module,
            line.code,
            len(line.nodes),
            None if seconds_saved is None else seconds_saved * weight / sum(weights),
            change.condition,
            change.edit,
        )
        for (change, line), weight in zip(touched, weights, strict=True)
    ]
