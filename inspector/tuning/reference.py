"""What the user's own model returns for some inputs, and how far a program's outputs are from that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from inspector.findings import Finding, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.inputs.calls import Call
from inspector.inputs.sources import bound
from inspector.ir.graph import Ref
from inspector.lowering.calls import converted, leaves_of
from inspector.lowering.eager import eager_outputs
from inspector.lowering.prepare import twin
from inspector.numerics.judgment import judge
from inspector.numerics.outputs import agree, aligned, distance
from inspector.numerics.replay import Replay
from inspector.replay.from_torch import from_program, tensor_lookup
from inspector.stages.in_place import AliasEvaluator, without_writes
from inspector.tuning.build import Workshop

# For each run, its outputs.
Results = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Reference:
    """A sequence of calls, which starts from the model's initial buffers.

    What rounding can explain is measured on the user's graph. A candidate's own graph would excuse a
    rewrite that is numerically worse than the original.
    """

    workshop: Workshop
    calls: Sequence[Call]

    @cached_property
    def runs(self) -> list[CapturedRun]:
        programs = self.workshop.float_programs
        eager = eager_outputs(twin(self.workshop.prepared.untouched), self.calls)
        return [
            CapturedRun(call.method, tuple(leaves_of(call, programs[call.method])), outputs)
            for call, outputs in zip(self.calls, eager, strict=True)
        ]

    @cached_property
    def expected(self) -> Results:
        """The module's outputs, or the graph's where the model is an exported program."""
        return [
            self._graph_outputs(number) if run.outputs is None else run.outputs
            for number, run in enumerate(self.runs)
        ]

    def sqnr_db(self, results: Results) -> float:
        """Of the worst output of the worst run."""
        errors = [distance(*pair) for pair in zip(results, self.expected, strict=True)]
        worst = max(math.inf if each is None or math.isnan(each) else each for each in errors)
        return -20 * math.log10(worst) if worst else math.inf

    def beyond_rounding(self, results: Results, expected: Results | None = None) -> Finding | None:
        """Why the results cannot be said to be within rounding of the model's, or else of `expected`."""
        for number, (actual, wanted) in enumerate(zip(results, expected or self.expected, strict=True)):
            if (pairs := aligned(actual, wanted)) is None:
                return remark("tuned_outputs_other_shape")
            for index, (mine, theirs) in enumerate(pairs):
                if not agree([mine], [theirs]) and (found := self._judged(number, index, mine, theirs)):
                    return found
        return None

    def _judged(self, run: int, index: int, actual: torch.Tensor, expected: torch.Tensor) -> Finding | None:
        replay, outputs = self._replays[run]
        differs = remark("tuned_output_differs", output=index, error=distance([actual], [expected]))
        if not isinstance(outputs[index], Ref):
            return differs
        expectation = replay.expectation(outputs[index].name)
        is_replayed = isinstance(expectation.value, torch.Tensor)
        judgment = judge(actual, replace(expectation, value=expected) if is_replayed else expectation)
        if judgment.excuse or judgment.is_blunt:
            return replace(differs, code="tuned_output_unproven")
        return differs if judgment.failed else None

    def _graph_outputs(self, run: int) -> list[Any]:
        replay, outputs = self._replays[run]
        return [replay.values[each.name] if isinstance(each, Ref) else each for each in outputs]

    @cached_property
    def _replays(self) -> list[tuple[Replay, list[Any]]]:
        """For each run: a replay that starts from the buffers of the one before, and the graph's outputs."""
        replays, buffers = [], dict[str, Any]()
        for call in map(converted, self.calls):
            exported = self.workshop.float_programs[call.method]
            program = without_writes(from_program(exported, call.method))
            names = program.weight_names
            given = {holder: buffers[name] for holder, name in names.items() if name in buffers}
            outputs = [each for each in program.user_outputs if each is not None]
            wanted = [*(each.name for each in outputs if isinstance(each, Ref)), *program.mutations.values()]
            replay = Replay(
                program.graph, program.graph.nodes, wanted, tensor_lookup(program), AliasEvaluator()
            )
            replay = replay.given(given | bound(call, program, call.method))
            written = program.mutations.items()
            buffers |= {names[holder]: replay.values[value] for holder, value in written if holder in names}
            replays.append((replay, outputs))
        return replays
