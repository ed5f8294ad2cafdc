"""Watches a diff, and gathers what its runs say about tokens."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from inspector.diff.result import CULPRIT, Diagnosis
from inspector.diff.run_checker import CheckedRun
from inspector.errors import InspectorError
from inspector.findings import Finding, Severity, remark, warning
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.metrics import comparable
from inspector.replay.conventions import logits_among
from inspector.tokens.layers import errors_along, errors_by_position, layer_outputs, slot_dimension
from inspector.tokens.logits import token_rows
from inspector.tokens.result import TokenComparison, TokenRow
from inspector.verdict import Grounds, weighed

# Two logits are a near-tie when their gap is at most this many times the usual error of one logit,
_TIE_DEVIATIONS = 4
# and the two distributions are this near.
_TIE_KL = 0.1


class TokenCollector:
    def __init__(self, float_outputs: Callable[[CheckedRun], Sequence[Any] | None]) -> None:
        self._float_outputs = float_outputs
        self._rows: list[TokenRow] = []
        self._given: dict[int, tuple[tuple[int, int], ...]] = {}
        self._layers: dict[Any, dict[str, str]] = {}
        self._layer_errors: dict[str, dict[tuple[int, int], float]] = {}
        self._slot_dimensions: dict[str, int] = {}
        self._slot_errors: dict[str, tuple[float, ...]] = {}
        self._obstacles: list[Finding] = []

    def values_in(self, paired: PairedRun) -> Collection[str]:
        if paired.placement not in self._layers:
            self._layers[paired.placement] = layer_outputs(paired)
        return self._layers[paired.placement].values()

    def see(self, run: CheckedRun) -> None:
        device, reference = logits_among(run.device_outputs), logits_among(run.reference_outputs)
        original = logits_among(self._float_outputs(run) or ())
        is_unsure = any(each.severity is Severity.DOUBT for each in run.findings) or run.restarted
        if (
            not run.positions
            or is_unsure
            or device is None
            or reference is None
            or device.shape != reference.shape
        ):
            self._obstacles.append(remark("run_without_tokens", run=run.number))
            return
        self._rows += token_rows(run.number, run.positions, device, reference, original)
        self._given[run.number] = tuple(zip(run.positions, run.tokens, strict=True))
        for layer, value in self._layers[run.paired.placement].items():
            errors = errors_by_position(*run.watched.get(value, (None, None)), len(run.positions)) or ()
            by_position = {(run.number, p): error for p, error in zip(run.positions, errors, strict=False)}
            self._layer_errors.setdefault(layer, {}).update(by_position)
        # With only the outputs logged, the device's cache is itself a replay.
        if any(each.instruction is not None for each in run.paired.results):
            self._see_caches(run)

    def _see_caches(self, run: CheckedRun) -> None:
        names = run.paired.method.program.weight_names
        for holder, value in run.paired.program.mutations.items():
            device, reference = run.device_results[value], run.reference_results[value]
            if holder not in self._slot_dimensions and holder in names:
                dim = slot_dimension(run.start.reference[holder], reference, run.positions)
                self._slot_dimensions |= {} if dim is None else {holder: dim}
            if holder in self._slot_dimensions and comparable(device, reference):
                errors = errors_along(device, reference, self._slot_dimensions[holder])
                self._slot_errors[names[holder]] = tuple(errors)

    def result(self, diagnosis: Diagnosis) -> TokenComparison:
        if not self._rows:
            raise InspectorError(remark("no_tokens", reason=(diagnosis.summary,)))
        diff_rows = _diff_rows(diagnosis, self._layer_errors)
        of_diff = (replace(each, rows=()) for each in diagnosis.findings)
        findings = weighed(
            [*of_diff, *self._first_difference(diagnosis)], Grounds(len(self._rows), self._obstacles[:1])
        )
        layers = {name: errors for name, errors in self._layer_errors.items() if errors}
        return TokenComparison(tuple(self._rows), self._given, layers, self._slot_errors, findings, diff_rows)

    def _first_difference(self, diagnosis: Diagnosis) -> Iterator[Finding]:
        """The first token that differs. If that is a near-tie, also the first that is none."""
        has_tie = False
        for number, row in enumerate(self._rows):
            if row.device_token != row.reference_token:
                is_tie = row.lead <= _TIE_DEVIATIONS * row.logit_noise and row.kl < _TIE_KL
                data = {"position": row.position, "lead": row.lead, "noise": row.logit_noise, "kl": row.kl}
                if not is_tie:
                    yield warning(
                        "later_token_differs" if has_tie else "first_token_differs", None, **data
                    ).about(rows=[number])
                    break
                if not has_tie:
                    has_tie = True
                    yield warning("first_token_near_tie", None, **data).about(rows=[number])
        faulty = min((row.run for row in diagnosis.rows if row.status == CULPRIT), default=None)
        if begins := next((n for n, row in enumerate(self._rows) if row.run == faulty), 0):
            yield warning("fault_begins", run=faulty, position=self._rows[begins].position).about(
                rows=[begins]
            )


def _diff_rows(diagnosis: Diagnosis, layers: Collection[str]) -> dict[tuple[int, str], int]:
    """A culprit where there is one, and else the last row. The name "" stands for the whole run."""
    layer_of = cache(
        lambda module: next((each for each in layers if f"{module}.".startswith(f"{each}.")), "")
    )
    found: dict[tuple[int, str], int] = {}
    for number, row in enumerate(diagnosis.rows):
        for key in {(row.run, ""), (row.run, layer_of(row.module))}:
            if key not in found or diagnosis.rows[found[key]].status != CULPRIT:
                found[key] = number
    return found
