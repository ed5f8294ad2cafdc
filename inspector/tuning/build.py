"""From the user's model and a set of changes to a lowered program."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from inspector.backends.quantizers import quantized_by
from inspector.inputs.calls import Arguments, Call
from inspector.lowering.calls import converted
from inspector.lowering.lower import Lowering, sharing_config
from inspector.lowering.planner import default_config
from inspector.lowering.prepare import Prepared
from inspector.tuning.change import Changes, ChangeStep, TuningChange
from inspector.tuning.reexport import editable, edited, functional
from inspector.tuning.rewrites import FOLDING, REWRITES


def graph_steps(changes: Changes) -> list[TuningChange]:
    """The changes to the graph, in order.

    Rewrites follow the quantizer, which would otherwise round inside a norm or an attention. Folding comes
    first, so that all others see its constants, and last, for the constants that they add.
    """
    quantizing = sorted((each for each in changes if each.quantizes), key=lambda each: each.step)
    others = [*quantizing, *(each for each in REWRITES if each in changes and each is not FOLDING)]
    folding = [FOLDING] if FOLDING in changes else []
    return [*folding, *others, *(folding if others else [])]


def own_quantizer(module: fx.GraphModule, samples: Sequence[Arguments], quantizer: Any) -> Any:
    """Applies the quantizer that the model was tuned with."""
    return quantized_by(copy.deepcopy(quantizer), module, samples)


@dataclass(frozen=True)
class Workshop:
    """`own` are the changes that the user's own options stand for."""

    prepared: Prepared
    lowering: Lowering
    calibration: Sequence[Call]
    own: Changes

    @property
    def float_programs(self) -> dict[str, ExportedProgram]:
        return self.prepared.float_programs or self.prepared.programs

    @cached_property
    def functional(self) -> dict[str, ExportedProgram]:
        return functional(self.float_programs)

    def modules(self) -> dict[str, fx.GraphModule]:
        """A module for each method, to look at or to try a rewrite on."""
        return {method: editable(self.functional, method) for method in self.functional}

    def samples(self) -> dict[str, list[Arguments]]:
        """For calibration, by method. A method that has none is calibrated on its example."""
        return {
            method: [
                (call.args, call.kwargs) for call in map(converted, self.calibration) if call.method == method
            ]
            or [copy.deepcopy(program.example_inputs)]
            for method, program in self.float_programs.items()
        }

    def programs(self, changes: Changes) -> dict[str, ExportedProgram]:
        steps = graph_steps(changes)
        if steps == graph_steps(self.own):
            return self.prepared.programs
        samples = self.samples()

        def edit(module: fx.GraphModule, method: str) -> fx.GraphModule:
            for each in steps:
                if each.quantizes:
                    module = each.function(module, samples[method], **each.arguments)
                else:
                    each.function(module)
            return module

        with torch.no_grad():
            return edited(self.functional, edit)

    def lowering_with(self, changes: Changes, programs: Mapping[str, ExportedProgram]) -> Lowering:
        lowering = self.lowering
        for each in changes:
            if each.step is ChangeStep.PARTITIONER:
                lowering = replace(lowering, partitioner=each.function(**each.arguments))
            elif each.step is ChangeStep.PLANNER:
                config = lowering.backend_config or sharing_config(programs) or default_config()
                lowering = replace(lowering, backend_config=each.function(config))
        return lowering
