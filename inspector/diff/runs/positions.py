"""Follows a language model's positions from run to run, and warns where they leave its cache with a hole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from inspector.diff.run_checker import CheckedRun
from inspector.findings import Finding, warning
from inspector.replay.conventions import convention_in, logits_among


@dataclass
class Positions:
    next: int = 0
    _written: set[int] = field(default_factory=set)
    _warned: set[str] = field(default_factory=set)

    def follow(self, run: CheckedRun) -> list[Finding]:
        """Sets the run's `tokens` and `positions`, where it is a language model's."""
        program = run.paired.program
        inputs = [run.start.own[each.name] for each in program.user_inputs]
        convention = convention_in(program, inputs)
        if convention is None or logits_among(run.device_outputs) is None:
            return []
        run.tokens, run.positions = convention.tokens_of(inputs), convention.positions_of(inputs, self.next)
        found = [each for each in self._holes(run) if convention.has_cache and each.code not in self._warned]
        self._warned.update(each.code for each in found)
        self._written.update(run.positions)
        self.next = run.positions[-1] + 1
        return found

    def _holes(self, run: CheckedRun) -> Iterator[Finding]:
        first = run.positions[0]
        if self._written and first > self.next:
            yield warning("position_gap", run=run.number, position=first, expected=self.next)
        # Causal attention reads every slot up to its own.
        unwritten = first - sum(0 <= slot < first for slot in self._written)
        if unwritten > 0:
            slot = next(slot for slot in range(first) if slot not in self._written)
            yield warning("unwritten_slots", run=run.number, count=unwritten, slot=slot)
