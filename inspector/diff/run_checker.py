"""Checks one run: settles where it started from, then walks it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import torch

from inspector.diff.causes.confirm import Hypothesis, Observation, confirm
from inspector.diff.causes.preprocessing import preprocessing_guesses
from inspector.diff.causes.start_guesses import is_position, other_numbers, start_guesses
from inspector.diff.causes.swapped_outputs import swapped_as_read
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.runs import state
from inspector.diff.runs.probe import NO_INPUTS, Prober
from inspector.diff.runs.recovered_inputs import embedded_indices
from inspector.diff.runs.state import Buffers
from inspector.diff.tensor_checker import TensorChecker
from inspector.diff.walk import Start
from inspector.findings import Cause, Finding, Severity, Value, doubt, fault, place, remark
from inspector.inputs.sources import Candidate, Trust
from inspector.ir.graph import Ref, refs_in
from inspector.mapping.pairing.checks import TensorGroup
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.judgment import Judgment
from inspector.numerics.metrics import comparable, compare, is_equal
from inspector.progress import with_progress
from inspector.replay.missing import Missing

# A first result this near to the reference, or this parallel to it, did not come from unrelated inputs.
_RESEMBLING_ERROR, _RESEMBLING_COSINE = 0.25, 0.99
# Inputs this near to each other were only rounded on their way to the device.
_SAME_INPUT = 1e-6
_KERNEL_FORMS = (
    *(
        "all_zero",
        "all_alike",
        "saturated",
        "saturated_twice",
        "one_element",
        "one_channel",
        "swapped_outputs",
    ),
    *("permuted", "permuted_memory", "permuted_reading", "nonfinite_counts"),
)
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
    def __init__(
        self,
        number: int,
        prober: Prober,
        candidate: Candidate | None,
        buffers: Buffers,
        stored_inputs: Callable[[], Iterable[Candidate]],
    ) -> None:
        self._method, self._buffers, self._stored_inputs = prober.paired.method, buffers, stored_inputs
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
        if self._undo_swaps():
            self._walk()
        explained: set[str] = set(logged)
        while suspects := [
            holder for holder in run.start.own if holder not in explained and self._all_readers_differ(holder)
        ]:
            found = self._explain(suspects)
            if found is None:
                break
            self._accept(found)
            explained.update(found.values)
            self._walk()
        return run

    def _walk(self) -> None:
        run = self.run
        walk = run.prober.walk(run.start)
        checker = TensorChecker(walk, run.prober)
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

    def _undo_swaps(self) -> bool:
        """Pairs swapped outputs as their readers got them, which makes the delegate the one that differs."""
        run, changed = self.run, False
        for hypothesis, first, second in swapped_as_read(run.prober.walk(run.start), run.tensors):
            if confirm(hypothesis, run.prober.readers(run.start.own, hypothesis.values)).is_confirmed:
                first.trade_places(second)
                changed = True
        return changed

    def _explain(self, suspects: Sequence[str]) -> Hypothesis | None:
        """Other values at the start that explain why all readers of the suspects differ."""
        run, fitted = self.run, set[str]()
        readers = cache(lambda names: run.prober.readers(run.start.own, names))
        for hypothesis in chain(self._guesses(suspects), self._input_guesses(suspects, readers)):
            found = confirm(hypothesis, readers(tuple(hypothesis.values)))
            if found.is_confirmed:
                return hypothesis
            fitted.update(hypothesis.values if found.is_only_fitted else ())
        self._withhold_blame(suspects, fitted)
        return None

    def _guesses(self, holders: Sequence[str]) -> Iterable[Hypothesis]:
        return start_guesses(self._method, self._buffers, self.run.start.own, holders)

    def _input_guesses(
        self, holders: Sequence[str], readers: Callable[[tuple[str, ...]], list[Observation]]
    ) -> Iterator[Hypothesis]:
        prober, start = self.run.prober, self.run.start.own
        for holder in (each for each in holders if each in self._inputs and not self._is_captured):
            expected = start[holder]
            for stored in self._stored_inputs() if self._trust is Trust.GIVEN else ():
                found = fault(
                    "ran_stored_inputs", Cause.INPUT, name=holder, origin=self._origin, actual=stored.origin
                )
                yield Hypothesis(found.about(names=[holder]), stored.values)
            for value, fitted_to in other_numbers(expected, readers((holder,))):
                yield Hypothesis(
                    self._other_input(holder, value), {holder: value}, fitted_to=fitted_to, is_rounded=True
                )
            yield from preprocessing_guesses(holder, expected)
            # A row of an embedding has many numbers for each index, so the rows do confirm their indices.
            indices = embedded_indices(prober, holder, {}) if isinstance(expected, torch.Tensor) else None
            if indices is not None and indices.numel() == expected.numel():
                indices = indices.reshape(expected.shape).to(expected.dtype)
                yield Hypothesis(self._other_input(holder, indices), {holder: indices})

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

    def _accept(self, guess: Hypothesis) -> None:
        assert guess.finding is not None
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
            self._accept(Hypothesis(self._other_input(name, logged[name]), {name: logged[name]}))
        if stored := {name: tensor for name, tensor in logged.items() if name not in self._inputs}:
            run.start = Start({**run.start.own, **stored}, run.start.reference)
            run.tainted.update(stored)
            self._report_buffers(list(stored))

    def _readers(self, holder: str) -> dict[TensorGroup, list[CheckedTensor]]:
        readers: dict[TensorGroup, list[CheckedTensor]] = {}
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
        changed = {holder: start[holder] + 1}
        return not all(
            is_equal(each.replay.values[each.value], each.replay.given(changed).values[each.value])
            for each in prober.readers(start, [holder])
        )

    def _withhold_blame(self, holders: Sequence[str], fitted: Collection[str]) -> None:
        """`fitted` are the inputs for which another value would explain their readers just as well."""
        run = self.run
        for holder in holders:
            failed = [each for tensors in self._readers(holder).values() for each in tensors if each.failed]
            if holder in self._inputs:
                if holder not in fitted and self._were_surely_given(failed):
                    continue
                about = self._method.describe(failed[0].nodes)
                code = "unsure_given_inputs" if self._trust is Trust.GIVEN else "unsure_inputs"
                found = doubt(
                    code, name=holder, origin=run.origin, place=place(about.module, about.op, about.source)
                )
                run.findings.append(found.about(names=[holder], aten_nodes=about.aten_nodes))
                run.candidate = None
            elif self._is_vouched_for(holder):
                continue
            else:
                self._report_buffers([holder])
            for each in failed:
                each.excuse(remark("other_start", name=holder))

    def _were_surely_given(self, failed: Sequence[CheckedTensor]) -> bool:
        """Whether the device had our inputs, although all their readers differ."""
        resembles = all(
            each.own and (each.own.rel_l2 < _RESEMBLING_ERROR or each.own.cosine > _RESEMBLING_COSINE)
            for each in failed
        )
        # Other inputs would not give the right values in another order, or leave most elements right.
        has_form = all(
            each.shared_fault or any(e.code in _KERNEL_FORMS for e in each.judgment.evidence)
            for each in failed
        )
        if self._trust is Trust.GIVEN:
            return self._is_captured or resembles or has_form
        return self._trust is not Trust.RECORDED and resembles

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
