"""Checks one run: settles where it started from, then walks it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch

from inspector.diff.causes.preprocessing import preprocessing_guesses
from inspector.diff.causes.start_guesses import StartGuess, is_position, other_numbers, start_guesses
from inspector.diff.causes.swapped_outputs import undo_swaps
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.runs import state
from inspector.diff.runs.probe import NO_INPUTS, Prober
from inspector.diff.runs.recovered_inputs import embedded_indices
from inspector.diff.runs.state import Buffers
from inspector.diff.tensor_checker import TensorChecker
from inspector.diff.walk import Start
from inspector.findings import Cause, Finding, Severity, Value, doubt, fault, remark, warning
from inspector.inputs.sources import Candidate, Trust
from inspector.ir.graph import Ref, refs_in
from inspector.mapping.pairing.checks import Check
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.judgment import Judgment
from inspector.numerics.metrics import comparable, compare, is_equal
from inspector.progress import with_progress
from inspector.replay.evaluate import Missing

# A first result this near to the reference, or this parallel to it, did not come from unrelated inputs.
_RESEMBLING_ERROR, _RESEMBLING_COSINE = 0.25, 0.99
# A guess is confirmed when it brings every first result this near.
_CONFIRMED = 1e-3
# Inputs this near to each other were only rounded on their way to the device.
_SAME_INPUT = 1e-6
_SHAPE_ONLY = ("sym_size", "sym_numel", "full_like", "zeros_like", "ones_like", "empty_like")


@dataclass(eq=False)
class CheckedRun:
    number: int
    prober: Prober
    start: Start
    origin: Finding
    # `None` where the device turned out to have run other inputs.
    candidate: Candidate | None
    tensors: list[CheckedTensor] = field(default_factory=list)
    # Inputs and buffers that were wrong on the device before any node ran.
    tainted: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    # What the graph returns, by value: on the device, and in the reference.
    device_results: dict[str, Any] = field(default_factory=dict)
    reference_results: dict[str, Any] = field(default_factory=dict)
    # What the module returned for these inputs, where `capture` kept that.
    module_outputs: list[Any] | None = None
    # True where only the outputs were checked.
    is_skimmed: bool = False
    # As in `Walk`.
    watched: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    restarted: Sequence[str] = ()
    # For a language model: what the device was given.
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)

    @property
    def paired(self) -> PairedRun:
        return self.prober.paired

    @property
    def device_outputs(self) -> list[Any]:
        return self._user_outputs(self.device_results)

    @property
    def reference_outputs(self) -> list[Any]:
        return self._user_outputs(self.reference_results)

    def _user_outputs(self, results: Mapping[str, Any]) -> list[Any]:
        return [results[o.name] if isinstance(o, Ref) else o for o in self.paired.program.user_outputs]


def buffer_start(prober: Prober, buffers: Buffers) -> Start:
    method = prober.paired.method
    initial = {holder: state.initial_value(method, holder) for holder in state.mutable_holders(method)}
    carried = buffers.carried(method)
    return Start(
        initial | {holder: each.own for holder, each in carried.items()},
        initial | {holder: each.reference for holder, each in carried.items()},
    )


class RunChecker:
    def __init__(self, number: int, prober: Prober, candidate: Candidate | None, buffers: Buffers) -> None:
        self._method, self._buffers = prober.paired.method, buffers
        unknown = {
            each.name: each.constant if each.is_constant else NO_INPUTS
            for each in self._method.program.user_inputs
        }
        inputs = dict(candidate.values) if candidate else unknown
        stored = buffer_start(prober, buffers)
        start = Start({**stored.own, **inputs}, {**stored.reference, **inputs})
        self.run = CheckedRun(
            number, prober, start, candidate.origin if candidate else remark("no_origin"), candidate
        )
        self.run.tainted = {holder for holder, each in buffers.carried(self._method).items() if each.tainted}
        self._inputs, self._had_inputs = set(inputs), candidate is not None
        self._logged_inputs: set[str] = set()
        self._trust, self._origin = candidate.trust if candidate else Trust.RECORDED, self.run.origin
        # No app came between `capture` and the runtime.
        self._is_captured = self._origin.code == "captured_inputs"

    def check(self) -> CheckedRun:
        run = self.run
        logged = run.prober.logged_start(run.start.own)
        self._follow_logged(
            {name: tensor for name, tensor in logged.items() if not is_equal(tensor, run.start.own[name])}
        )
        self._walk()
        if undo_swaps(run.prober, run.start, run.tensors):
            self._walk()
        explained: set[str] = set(logged)
        while suspects := [
            holder for holder in run.start.own if holder not in explained and self._all_readers_differ(holder)
        ]:
            guesses = chain(self._guesses(suspects), self._input_guesses(suspects))
            found = next(filter(self._is_confirmed, guesses), None)
            if found is None:
                self._withhold_blame(suspects)
                break
            self._accept(found)
            explained.update(found.values)
            self._walk()
        return run

    def _walk(self) -> None:
        run = self.run
        walk = run.prober.walk(run.start)
        checker = TensorChecker(walk, run.prober.options, run.prober.constants)
        checks = with_progress(walk.paired.checks, f"Replaying run {run.number}")
        run.tensors = [each for step in walk.steps(checks) for each in checker.check(step)]
        run.device_results, run.reference_results = walk.final_values()
        run.watched, run.restarted, run.is_skimmed = walk.watched, walk.restarted, False

    def skim(self, limit: float) -> CheckedRun:
        """Measures the outputs against the accumulated reference, and judges nothing."""
        run = self.run
        walk = run.prober.walk(run.start)
        run.device_results, run.reference_results = walk.skim()
        run.watched, run.is_skimmed = walk.watched, True
        unseen = dict.fromkeys(refs_in(run.paired.program.user_outputs))
        judgment = Judgment(allowance=limit, evidence=(remark("only_outputs_checked"),))
        for check in run.paired.checks:
            for value in [each for each in check.paired if each in unseen]:
                del unseen[value]
                sides = run.device_results[value], run.reference_results[value]
                nodes = sorted(check.members, key=walk.graph.order.__getitem__) or check.cone
                error = compare(*sides) if comparable(*sides) else None
                run.tensors.append(CheckedTensor(check, check.paired[value], nodes, judgment, error))
        return run

    def _guesses(self, holders: Sequence[str]) -> Iterable[StartGuess]:
        return start_guesses(self._method, self._buffers, self.run.start.own, holders)

    def _input_guesses(self, holders: Sequence[str]) -> Iterator[StartGuess]:
        prober, start = self.run.prober, self.run.start.own
        for holder in (each for each in holders if each in self._inputs):
            expected = start[holder]
            for value in other_numbers(expected, list(prober.first_results(start, [holder]))):
                yield StartGuess({holder: value}, self._other_input(holder, value))
            if self._is_captured:
                continue
            yield from preprocessing_guesses(holder, expected)
            indices = embedded_indices(prober, holder, {}) if isinstance(expected, torch.Tensor) else None
            if indices is not None and indices.numel() == expected.numel():
                indices = indices.reshape(expected.shape).to(expected.dtype)
                yield StartGuess({holder: indices}, self._other_input(holder, indices))

    def _other_input(self, name: str, actual: Any) -> Finding:
        """A fault where we know what the input should have been."""
        run, expected = self.run, self.run.start.own[name]
        is_known = self._trust is Trust.GIVEN or (self._trust is Trust.IN_ORDER and is_position(expected))
        is_known = is_known and name not in self._method.program.mutations
        sides = [torch.as_tensor(each) for each in (actual, expected) if not isinstance(each, Missing)]
        if not is_known or (comparable(*sides) and compare(*sides).rel_l2 < _SAME_INPUT):
            found = remark("other_logged_inputs", names=name, origin=self._origin)
        elif is_position(expected) and comparable(*sides):
            first = int((sides[0] != sides[1]).flatten().int().argmax())
            was, wanted = (Value(each.flatten()[first].item()) for each in sides)
            found = fault("other_number", Cause.INPUT, name=name, run=run.number, actual=was, expected=wanted)
        else:
            found = fault("other_tensor", Cause.INPUT, name=name, run=run.number, origin=self._origin)
        return found.about(names=[name])

    def _is_confirmed(self, guess: StartGuess) -> bool:
        run = self.run
        if all(is_equal(value, run.start.own[name]) for name, value in guess.values.items()):
            return False
        errors = run.prober.errors({**run.start.own, **guess.values}, guess.values)
        before = run.prober.errors(run.start.own, guess.values)
        return bool(errors) and max(errors) < _CONFIRMED * min(max(before, default=0), 1.0)

    def _accept(self, guess: StartGuess) -> None:
        run, names = self.run, set(guess.values)
        own, reference = {**run.start.own, **guess.values}, run.start.reference
        if guess.finding.severity is Severity.FAULT:
            run.start, run.tainted = Start(own, reference), run.tainted | names
        else:
            # The device did nothing wrong, so the reference follows it.
            run.start, run.tainted = Start(own, {**reference, **guess.values}), run.tainted - names
            self._logged_inputs |= names & self._inputs
        if self._logged_inputs:
            rest = self._inputs - self._logged_inputs if self._had_inputs else ()
            run.origin = (
                remark("partly_logged_inputs", rest=self._origin) if rest else remark("logged_inputs")
            )
            run.candidate = None
        if self._had_inputs or names.isdisjoint(self._inputs):
            run.findings.append(guess.finding)

    def _follow_logged(self, logged: dict[str, Any]) -> None:
        """`logged` holds what delegates logged of inputs and buffers, where that is not what was expected."""
        run = self.run
        for guess in list(self._guesses(list(logged))):
            if all(name in logged and is_equal(value, logged[name]) for name, value in guess.values.items()):
                self._accept(guess)
                logged = {name: tensor for name, tensor in logged.items() if name not in guess.values}
        for name in (each for each in logged if each in self._inputs):
            self._accept(StartGuess({name: logged[name]}, self._other_input(name, logged[name])))
        if stored := {name: tensor for name, tensor in logged.items() if name not in self._inputs}:
            run.start = Start({**run.start.own, **stored}, run.start.reference)
            run.tainted.update(stored)
            self._report_buffers(list(stored))

    def _readers(self, holder: str) -> dict[Check, list[CheckedTensor]]:
        readers: dict[Check, list[CheckedTensor]] = {}
        for tensor in self.run.tensors:
            if holder in tensor.check.leaves:
                readers.setdefault(tensor.check, []).append(tensor)
        return readers

    def _all_readers_differ(self, holder: str) -> bool:
        failed = False
        for check, tensors in self._readers(holder).items():
            reads_values = any(
                holder in node.inputs and node.base_op not in _SHAPE_ONLY for node in check.cone
            )
            if any(each.failed and not each.stale for each in tensors):
                failed = True
            elif reads_values and any(each.informative and each.own for each in tensors):
                return False
        return failed and (holder in self._inputs or self._matters(holder))

    def _matters(self, holder: str) -> bool:
        """Whether other values in a buffer would change its first readers. Unused slots of a cache do not."""
        start, prober = self.run.start.own, self.run.prober
        if not isinstance(start[holder], torch.Tensor) or start[holder].dtype == torch.bool:
            return True
        sides = (
            prober.first_results(each, [holder]) for each in (start, {**start, holder: start[holder] + 1})
        )
        return not all(is_equal(first[1], second[1]) for first, second in zip(*sides, strict=False))

    def _withhold_blame(self, holders: Sequence[str]) -> None:
        run = self.run
        trust = run.candidate.trust if run.candidate else Trust.RECORDED
        for holder in holders:
            failed = [each for tensors in self._readers(holder).values() for each in tensors if each.failed]
            resembles = all(
                each.own and (each.own.rel_l2 < _RESEMBLING_ERROR or each.own.cosine > _RESEMBLING_COSINE)
                for each in failed
            )
            if holder in self._inputs:
                if trust is Trust.GIVEN and not resembles and not self._is_captured:
                    run.findings.append(warning("readers_differ_widely", name=holder, origin=run.origin))
                if trust is Trust.GIVEN or (trust is not Trust.RECORDED and resembles):
                    continue
                run.findings.append(
                    doubt("unsure_inputs", name=holder, origin=run.origin).about(names=[holder])
                )
                run.candidate = None
            elif self._is_vouched_for(holder):
                continue
            else:
                self._report_buffers([holder])
            for each in failed:
                each.excuse(remark("other_start", name=holder))

    def _is_vouched_for(self, holder: str) -> bool:
        """The same method wrote the buffer in the run before, and no other could have touched it."""
        carried = self._buffers.carried(self._method).get(holder)
        return carried is not None and len(self._method.record.methods) == 1

    def _report_buffers(self, holders: Sequence[str]) -> None:
        run, method = self.run, self._method
        carried = self._buffers.carried(method)
        if all(holder not in carried and state.loses_initial_value(method, holder) for holder in holders):
            found = state.about_buffers(fault("lost_initial_value", Cause.STATE), method, holders)
        elif all(h in carried and state.is_cut_off_from(carried[h].writer, method, h) for h in holders):
            found = state.unshared(method, carried[holders[0]].writer, holders)
        else:
            found = state.about_buffers(doubt("unsure_buffer"), method, holders)
        run.findings.append(found)
