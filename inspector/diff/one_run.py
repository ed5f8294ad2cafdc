"""Judges one run: settles where it started from, then walks it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.diff import state
from inspector.diff.candidates import Candidate, Trust
from inspector.diff.checks import replay_checks
from inspector.diff.explanations import Explanation, explanations
from inspector.diff.judge import Judge
from inspector.diff.judgment import Judgment
from inspector.diff.options import Options
from inspector.diff.probe import NO_INPUTS, Prober, is_equal
from inspector.diff.state import Buffers
from inspector.diff.swapped_outputs import undo_swaps
from inspector.diff.walk import Start
from inspector.ir.graph import refs_in
from inspector.mapping.pairing.checks import Check
from inspector.progress import with_progress

# A first result this near to the reference, or this parallel to it, did not come from unrelated inputs.
_RESEMBLING_ERROR, _RESEMBLING_COSINE = 0.25, 0.99
# A guess is confirmed when it brings every first result this near.
_CONFIRMED = 1e-3
_SHAPE_ONLY = ("sym_size", "sym_numel", "full_like", "zeros_like", "ones_like", "empty_like")


@dataclass(eq=False)
class JudgedRun:
    number: int
    prober: Prober
    start: Start
    origin: str
    # `None` where the device turned out to have run other inputs.
    candidate: Candidate | None
    judgments: list[Judgment] = field(default_factory=list)
    # Inputs and buffers that were wrong on the device before any node ran.
    tainted: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    # Confirmed reasons for a wrong result that no node is to blame for, and reasons to withhold a verdict.
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    # What the graph returns, by value: on the device, and in the reference.
    device_results: dict[str, Any] = field(default_factory=dict)
    reference_results: dict[str, Any] = field(default_factory=dict)


def buffer_start(prober: Prober, buffers: Buffers) -> Start:
    method = prober.paired.method
    initial = {holder: state.initial_value(method, holder) for holder in state.mutable_holders(method)}
    carried = buffers.carried(method)
    return Start(
        initial | {holder: each.own for holder, each in carried.items()},
        initial | {holder: each.reference for holder, each in carried.items()},
    )


class RunJudge:
    def __init__(
        self, number: int, prober: Prober, candidate: Candidate | None, buffers: Buffers, options: Options
    ) -> None:
        self._method, self._buffers, self._options = prober.paired.method, buffers, options
        unknown = {
            each.name: each.constant if each.is_constant else NO_INPUTS
            for each in self._method.program.user_inputs
        }
        inputs = dict(candidate.values) if candidate else unknown
        stored = buffer_start(prober, buffers)
        start = Start({**stored.own, **inputs}, {**stored.reference, **inputs})
        self._run = JudgedRun(number, prober, start, candidate.origin if candidate else "none", candidate)
        self._run.tainted = {holder for holder, each in buffers.carried(self._method).items() if each.tainted}
        self._inputs = set(inputs)

    def judge(self) -> JudgedRun:
        run = self._run
        logged = run.prober.logged_start(run.start.own)
        self._follow_logged(
            {name: tensor for name, tensor in logged.items() if not is_equal(tensor, run.start.own[name])}
        )
        self._walk()
        if undo_swaps(run.prober, run.start, run.judgments):
            self._walk()
        explained: set[str] = set(logged)
        while suspects := [
            holder for holder in run.start.own if holder not in explained and self._all_readers_differ(holder)
        ]:
            found = next(filter(self._is_confirmed, self._explanations(suspects)), None)
            if found is None:
                self._withhold_blame(suspects)
                break
            self._accept(found)
            explained.update(found.values)
            self._walk()
        return run

    def _walk(self) -> None:
        run = self._run
        walk = run.prober.walk(run.start)
        judge = Judge(walk, self._options)
        checks = with_progress(walk.paired.checks, f"Replaying run {run.number}")
        run.judgments = [
            each for step in replay_checks(walk, self._options, checks) for each in judge.judge(*step)
        ]
        run.device_results, run.reference_results = walk.final_values(refs_in(walk.graph.outputs))

    def _explanations(self, holders: Sequence[str]) -> Iterable[Explanation]:
        return explanations(self._method, self._buffers, self._run.start.own, holders)

    def _is_confirmed(self, explanation: Explanation) -> bool:
        run = self._run
        if all(is_equal(value, run.start.own[name]) for name, value in explanation.values.items()):
            return False
        errors = run.prober.errors({**run.start.own, **explanation.values}, explanation.values)
        before = run.prober.errors(run.start.own, explanation.values)
        return bool(errors) and max(errors) < _CONFIRMED * min(max(before, default=0), 1.0)

    def _accept(self, explanation: Explanation) -> None:
        run = self._run
        reference = (
            run.start.reference if explanation.is_fault else {**run.start.reference, **explanation.values}
        )
        run.start = Start({**run.start.own, **explanation.values}, reference)
        (run.faults if explanation.is_fault else run.notes).append(explanation.text)
        run.tainted = (
            run.tainted | set(explanation.values)
            if explanation.is_fault
            else run.tainted - set(explanation.values)
        )

    def _follow_logged(self, logged: dict[str, Any]) -> None:
        """`logged` holds what delegates logged of inputs and buffers, where that is not what was expected."""
        run = self._run
        for explanation in list(self._explanations(list(logged))):
            if all(
                name in logged and is_equal(value, logged[name]) for name, value in explanation.values.items()
            ):
                self._accept(explanation)
                logged = {name: tensor for name, tensor in logged.items() if name not in explanation.values}
        inputs = {name: tensor for name, tensor in logged.items() if name in self._inputs}
        run.start = Start({**run.start.own, **logged}, {**run.start.reference, **inputs})
        if inputs:
            if run.candidate is not None:
                run.notes.append(
                    f"The device ran other values of {', '.join(inputs)} than {run.origin}. The logged "
                    "ones are used."
                )
            rest = self._inputs - set(inputs) if run.candidate else ()
            run.origin = "logged by the device" + (f", and {run.origin}" if rest else "")
            run.candidate = None
        if stored := [name for name in logged if name not in inputs]:
            run.tainted.update(stored)
            self._report_buffers(stored)

    def _readers(self, holder: str) -> dict[Check, list[Judgment]]:
        readers: dict[Check, list[Judgment]] = {}
        for judgment in self._run.judgments:
            if holder in judgment.check.leaves:
                readers.setdefault(judgment.check, []).append(judgment)
        return readers

    def _all_readers_differ(self, holder: str) -> bool:
        failed = False
        for check, judgments in self._readers(holder).items():
            reads_values = any(
                holder in node.inputs and node.base_op not in _SHAPE_ONLY for node in check.cone
            )
            if any(each.failed for each in judgments):
                failed = True
            elif reads_values and any(each.informative and each.own for each in judgments):
                return False
        return failed

    def _withhold_blame(self, holders: Sequence[str]) -> None:
        run = self._run
        trust = run.candidate.trust if run.candidate else Trust.RECORDED
        for holder in holders:
            failed = [
                each for judgments in self._readers(holder).values() for each in judgments if each.failed
            ]
            resembles = all(
                each.own and (each.own.rel_l2 < _RESEMBLING_ERROR or each.own.cosine > _RESEMBLING_COSINE)
                for each in failed
            )
            if holder in self._inputs:
                if trust is Trust.GIVEN and not resembles:
                    run.notes.append(
                        f"Every node that reads the input {holder} differs widely. They are to blame only if "
                        f"the device did run {run.origin}."
                    )
                if trust is Trust.GIVEN or (trust is Trust.LISTED and resembles):
                    continue
                run.doubts.append(
                    f"Every node that reads the input {holder} differs. Either the device ran other inputs "
                    f"than {run.origin}, or those nodes are wrong. Pass --inputs, or inputs= in Python, to "
                    "settle it."
                )
                run.candidate = None
            elif self._is_vouched_for(holder):
                continue
            else:
                self._report_buffers([holder])
            for each in failed:
                each.excuse = f"the device may have had other values in {holder}"

    def _is_vouched_for(self, holder: str) -> bool:
        """The same method wrote the buffer in the run before, and no other could have touched it."""
        carried = self._buffers.carried(self._method).get(holder)
        return carried is not None and len(self._method.record.methods) == 1

    def _report_buffers(self, holders: Sequence[str]) -> None:
        run, method = self._run, self._method
        carried, label = self._buffers.carried(method), state.names_of(method, holders)
        if all(holder not in carried and state.loses_initial_value(method, holder) for holder in holders):
            run.faults.append(
                f"The device did not start with the initial value of {label}. {state.INITIALIZE_REMEDY}"
            )
        elif all(
            holder in carried and state.is_cut_off_from(carried[holder].writer, method, holder)
            for holder in holders
        ):
            run.faults.append(state.unshared_text(method, carried[holders[0]].writer, holders))
        else:
            run.doubts.append(
                f"The device seems to have had other values in {label} than the runs in this dump left "
                "there. It may have run before the dump began, left the buffer uninitialized, or let "
                "another method overwrite it; or the nodes that read it are wrong."
            )
