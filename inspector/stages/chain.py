"""Extends a diff to the stages before the last graph: module → float → ATen → edge → transformed.

The outputs are compared first. Graphs are compared node by node only where their outputs differ.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Any

import torch

from inspector.diff.options import Options
from inspector.diff.overview import FLOAT, MODULE
from inspector.diff.run_checker import CheckedRun
from inspector.errors import InspectorError
from inspector.findings import (
    DIVERGED,
    INCONCLUSIVE,
    Cause,
    Finding,
    Quoted,
    Severity,
    fault,
    remark,
    warning,
)
from inspector.inputs.calls import Call
from inspector.inputs.sources import flat_call
from inspector.ir.graph import Ref, refs_in
from inspector.mapping.method import Method
from inspector.numerics.judgment import judge
from inspector.numerics.outputs import agree, aligned, distance
from inspector.numerics.replay import Replay
from inspector.replay.missing import Missing
from inspector.stages.compare import Stage, compare_stages, is_quantized, start_of
from inspector.stages.in_place import AliasEvaluator
from inspector.stages.names import stage_graphs
from inspector.stages.steps import stage_of

# A method is searched again only for a difference this many times the largest that rounding explained.
_MUCH_LARGER = 4
_LOW_SQNR_DB = 20
# Rounding can build up in a buffer over many runs, which the allowance of one run does not cover.
_CARRIED_ROUNDING, _CARRIED_FLIPS = 1e-3, 0.2


@dataclass
class _Progress:
    """What earlier runs of a method showed."""

    explained: dict[str, float] = field(default_factory=dict)
    has_fault: bool = False


class Chain:
    def __init__(self, options: Options) -> None:
        self._evaluator = AliasEvaluator(options.operators)
        self._stage = cache(stage_of)
        self._progress: dict[Method, _Progress] = {}
        # The first graph keeps buffers of its own. It is run only when it is needed, and then catches up.
        self._backlog: list[tuple[Method, Call]] = []
        self._first_buffers: dict[str, Any] = {}
        self._latest: tuple[Stage, Replay] | None = None
        self._sqnr_db = math.inf

    def skip(self, run: CheckedRun) -> None:
        """A run that is not checked still leaves its buffers to the next."""
        if run.paired.method.program.mutations:
            self._backlog.append((run.paired.method, _call_of(run)))

    def check(self, run: CheckedRun) -> tuple[list[Finding], list[str], Sequence[Any]]:
        self._evaluator.share_weights_with(run.prober.evaluator)
        method, module = run.paired.method, run.module_outputs
        labels, last = list(stage_graphs(method)), run.reference_outputs
        covered = labels if module is None else [MODULE, *labels]
        progress = self._progress.setdefault(method, _Progress())
        if any(isinstance(each, Missing) for each in _call_of(run).args):
            return [], labels[-1:], last
        if len(covered) == 1 or (module is not None and FLOAT not in labels and agree(last, module)):
            self.skip(run)
            return [], covered, module or last
        try:
            if module is None and FLOAT not in labels:
                stage, replay = self._replay(self._stage(method, labels[0]), _call_of(run), _buffers_of(run))
            else:
                stage, replay = self._first_replay(method, _call_of(run))
            first = _outputs(stage, replay)
            if missing := next((each for each in first if isinstance(each, Missing)), None):
                # The last graph's rows say so already where it has the same obstacle.
                is_new = not any(each.judgment.excuse == missing.reason for each in run.tensors)
                unchecked = remark("stage_not_replayed", stage=labels[0], reason=missing.reason)
                return [unchecked] if is_new else [], labels[-1:], last
            found: list[Finding] = []
            if FLOAT in labels:
                self._sqnr_db = min(self._sqnr_db, _sqnr_db(last, first))
            if not progress.has_fault:
                found += self._module_step(run, stage, replay)
                found += self._graph_steps(run, progress, labels, first)
        except InspectorError as error:
            return (
                [remark("stage_not_replayed", stage=labels[0], reason=Quoted(str(error)))],
                labels[-1:],
                last,
            )
        progress.has_fault |= any(each.severity is Severity.FAULT for each in found)
        return found, covered, module or first

    def float_outputs(self, run: CheckedRun) -> Sequence[Any] | None:
        """Of the float model, where the files hold it beside a quantized one. Ask after the run was seen."""
        if FLOAT not in stage_graphs(run.paired.method):
            return None
        return run.module_outputs or self._catch_up()

    def warnings(self) -> list[Finding]:
        is_explained = any(each.has_fault for each in self._progress.values())
        low = warning("low_sqnr", Cause.QUANTIZATION, sqnr_db=self._sqnr_db)
        return [low] if self._sqnr_db < _LOW_SQNR_DB and not is_explained else []

    def _graph_steps(
        self, run: CheckedRun, progress: _Progress, labels: Sequence[str], first: Sequence[Any]
    ) -> Iterator[Finding]:
        if FLOAT in labels:
            yield from self._search(run, progress, labels[:2], 1.0)
            labels, stage = labels[1:], self._stage(run.paired.method, labels[1])
            first = _outputs(*self._replay(stage, _call_of(run), _buffers_of(run))) if len(labels) > 1 else ()
        if len(labels) > 1 and not agree(run.reference_outputs, first):
            yield from self._search(run, progress, labels, distance(run.reference_outputs, first) or 1.0)

    def _replay(self, stage: Stage, call: Call, buffers: Mapping[str, Any]) -> tuple[Stage, Replay]:
        program = stage.program
        wanted = [*refs_in(program.user_outputs), *program.mutations.values()]
        values = start_of(program, call, buffers, self._evaluator)
        return stage, Replay(program.graph, program.graph.cone(wanted), wanted, values, self._evaluator)

    def _first_replay(self, method: Method, call: Call) -> tuple[Stage, Replay]:
        self._backlog.append((method, call))
        self._catch_up()
        assert self._latest is not None
        return self._latest

    def _catch_up(self) -> list[Any] | None:
        runs, self._backlog = self._backlog, []
        for each, inputs in runs:
            stage, replay = self._replay(
                self._stage(each, next(iter(stage_graphs(each)))), inputs, self._first_buffers
            )
            names = stage.program.weight_names
            written = {names[h]: replay.values[v] for h, v in stage.program.mutations.items() if h in names}
            self._first_buffers, self._latest = self._first_buffers | written, (stage, replay)
        return self._latest and _outputs(*self._latest)

    def _module_step(self, run: CheckedRun, stage: Stage, replay: Replay) -> Iterator[Finding]:
        if run.module_outputs is None or agree(_outputs(stage, replay), run.module_outputs):
            return
        outputs = [each for each in stage.program.user_outputs if each is not None]
        carried = _CARRIED_FLIPS if is_quantized(stage.program.graph) else _CARRIED_ROUNDING
        least = carried if stage.program.mutations and run.number else 0.0
        graph_outputs = [each for each in _outputs(stage, replay) if each is not None]
        sides = outputs, graph_outputs, [each for each in run.module_outputs if each is not None]
        for index, (output, graph, eager) in enumerate(zip(*sides, strict=False)):
            is_tensor = isinstance(output, Ref) and isinstance(replay.values[output.name], torch.Tensor)
            error = distance([graph], [eager])
            if error is None or (
                error > least and (not is_tensor or judge(eager, replay.expectation(output.name)).failed)
            ):
                code = "export_froze_state" if run.number else "export_changed_module"
                step = f"{MODULE} → {stage.label}"
                yield fault(
                    code, Cause.EXPORT, output=index, error=error or math.inf, run=run.number, step=step
                )
                return

    def _search(
        self, run: CheckedRun, progress: _Progress, labels: Sequence[str], error: float
    ) -> Iterator[Finding]:
        if error <= _MUCH_LARGER * progress.explained.get(labels[0], 0.0):
            return
        progress.explained[labels[0]] = error
        method = run.paired.method
        for before, after in pairwise(self._stage(method, label) for label in labels):
            step = compare_stages(
                method.name, before, after, _call_of(run), self._evaluator, _buffers_of(run)
            )
            if step.status == DIVERGED:
                yield from (each for each in step.findings if each.severity is Severity.FAULT)
            elif step.status == INCONCLUSIVE:
                reason = next(iter(step.findings), step.summary)
                # Quantizing is meant to change the outputs. Any other step has to account for a change.
                found = remark("step_not_checked", step=step.title, reason=reason)
                yield found if labels[0] == FLOAT else replace(found, severity=Severity.DOUBT)


def _call_of(run: CheckedRun) -> Call:
    return flat_call(run.start.reference, run.paired.program, run.origin)


def _buffers_of(run: CheckedRun) -> dict[str, Any]:
    names = run.paired.method.program.weight_names
    return {names[holder]: value for holder, value in run.start.reference.items() if holder in names}


def _outputs(stage: Stage, replay: Replay) -> list[Any]:
    return [
        replay.values[each.name] if isinstance(each, Ref) else each for each in stage.program.user_outputs
    ]


def _sqnr_db(quantized: Sequence[Any], original: Sequence[Any]) -> float:
    floats = [
        pair for pair in aligned(quantized, original) or () if pair[1].is_floating_point() and pair[1].any()
    ]
    error = distance(*zip(*floats, strict=True)) if floats else None
    return -20 * math.log10(error) if error else math.inf
