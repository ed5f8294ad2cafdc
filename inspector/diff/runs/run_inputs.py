"""Decides which inputs each run of a dump had. docs/diagnosis.md lists the sources in order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import Any

from inspector.diff.prerequisites import Evidence
from inspector.diff.run_checker import CheckedRun
from inspector.diff.runs import state
from inspector.diff.runs.probe import Prober, choose_inputs
from inspector.diff.runs.recovered_inputs import RowStarts, recovered_inputs
from inspector.findings import remark
from inspector.formats.debug_buffer import stored_in
from inspector.formats.etdump import LoggedTensor
from inspector.formats.files import Files
from inspector.inputs.calls import Call
from inspector.inputs.files import calls_in_files
from inspector.inputs.sources import (
    Candidate,
    Trust,
    assign_given,
    cases_of,
    same_inputs,
    stored_candidates,
)
from inspector.mapping.method import Method
from inspector.replay.tensors import as_value

_MAX_ALTERNATIVES = 16


class RunInputs:
    def __init__(
        self,
        files: Files,
        evidence: Evidence,
        methods: Mapping[int, Method],
        selected: Sequence[int],
        calls: Sequence[Call],
    ) -> None:
        self._files, self._evidence, self._methods = files, evidence, methods
        self._samples = [call for call in calls if call.is_sample]
        self._given = assign_given([call for call in calls if not call.is_sample], methods, selected)
        self._is_captured = files.was_captured(evidence.dump)
        # A dump that was added to a `--no-run` folder may be of these runs. Each run's inputs will tell.
        awaited = files.captured and files.captured.awaits_dump and len(files.captured.runs) >= len(methods)
        self._captured = files.captured.runs if files.captured and (self._is_captured or awaited) else ()
        self._has_left_capture = False
        self._row_starts: RowStarts = {}

    def of(
        self, number: int, prober: Prober, buffers: Mapping[str, Any], next_position: int
    ) -> Candidate | None:
        method = self._methods[number]
        if given := self._given.get(number):
            return replace(given, trust=Trust.GIVEN) if self._runs_are_alike else given
        if self._is_captured and (values := self._captured_values(number)):
            return Candidate(values, remark("captured_inputs"), Trust.GIVEN)
        if number in self._listed and state.mutable_holders(method):
            # Where runs build on each other, the inputs of another run are no alternative.
            return self._listed[number]
        likeliest = prober.paired.block.bundled_input_index
        if likeliest is None:
            earlier = sum(other is method for run, other in self._methods.items() if run < number)
            likeliest = earlier % max(len(cases_of(self._files, method)), 1)
        samples = (
            Candidate(call.bind(method.program), call.origin, Trust.LISTED)
            for call in self._samples
            if call.method in ("", method.name) and call.fits(method.program)
        )
        stored = stored_candidates(self._files, method, likeliest)
        candidates = chain(samples, stored, recovered_inputs(prober, next_position, self._row_starts))
        return choose_inputs(prober, candidates, buffers, self._listed.get(number))

    def stored(self, number: int) -> Iterable[Candidate]:
        """All that the files hold for the run's method."""
        return islice(stored_candidates(self._files, self._methods[number], 0), _MAX_ALTERNATIVES)

    def module_outputs(self, run: CheckedRun) -> list[Any] | None:
        """The eager outputs, or `None` once a run departs from the capture. Call it for every run."""
        values = self._captured_values(run.number)
        is_as_captured = values is not None and same_inputs(values, run.start.reference)
        is_as_captured &= self._is_captured or (
            bool(self._captured) and self._captured[run.number].method == run.paired.method.name
        )
        self._has_left_capture |= not is_as_captured or any(f.code == "buffer_reset" for f in run.findings)
        outputs = None if self._has_left_capture else self._captured[run.number].outputs
        return None if outputs is None else list(map(as_value, outputs))

    def plain_outputs(self, number: int) -> list[Any]:
        """What the program returned without its exposed values, where `capture` exposed some."""
        return list(map(as_value, self._captured[number].plain_outputs or ())) if self._is_captured else []

    def _captured_values(self, number: int) -> dict[str, Any] | None:
        call = Call.of(self._captured[number].inputs) if self._captured else None
        program = self._methods[number].program
        return call.bind(program) if call and call.fits(program) else None

    @cached_property
    def _listed(self) -> dict[int, Candidate]:
        """By run, where the folder holds inputs for as many runs as the dump has."""
        graphs = [each.program for each in self._methods.values()]
        calls = list(
            calls_in_files(self._files, {each.name: each.program for each in self._methods.values()})
        )
        if len(calls) != len(graphs) or not all(map(Call.fits, calls, graphs)):
            return {}
        return {run: Candidate(c.bind(graphs[run]), c.origin, Trust.IN_ORDER) for run, c in enumerate(calls)}

    @cached_property
    def _runs_are_alike(self) -> bool:
        """Runs that end in the same bytes had the same inputs, so one set of inputs stands for them all."""
        endings = set()
        for number in self._given:
            events = self._evidence.dump.runs[number].debug_events
            last = [
                value for event in events[-1:] for value in event.values if isinstance(value, LoggedTensor)
            ]
            endings.add(tuple(bytes(stored_in(self._evidence.buffer, tensor).data[:4096]) for tensor in last))
        return len(endings) == 1
