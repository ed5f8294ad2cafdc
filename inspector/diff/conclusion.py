"""Gathers the findings of all runs, and ranks the culprits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from inspector.diff.blame import BLUNT_CHECK
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.nan_origin import nan_warnings
from inspector.diff.overview import Overview
from inspector.diff.result import CULPRIT, INHERITED, OK, UNCHECKED, Row
from inspector.diff.run_checker import CheckedRun
from inspector.findings import (
    DIVERGED,
    MATCH,
    Cause,
    Finding,
    Severity,
    doubt,
    fault,
    place,
    place_parts,
    remark,
    routine,
    verdict_of,
)
from inspector.ir.graph import refs_in
from inspector.mapping.pairing.checks import BACKENDS_OWN, TensorGroup
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.families import Family, family_of
from inspector.numerics.judgment import BLUNT
from inspector.numerics.outputs import distance
from inspector.replay.missing import RANDOM
from inspector.verdict import Grounds, weighed

_LISTED_REASONS, _LISTED_WEIGHTS = 5, 3
# An output this far from the reference is worth a word even where every step is right.
_NOTABLE_DRIFT = 1e-2
_HARMLESS = (RANDOM, BACKENDS_OWN.code)


@dataclass
class Conclusion:
    findings: list[Finding] = field(default_factory=list)
    has_chosen_precision: bool = False
    rows: list[Row] = field(default_factory=list)
    overview: Overview = field(default_factory=Overview)
    # What keeps the verdict from `match` although no check objects: see `Grounds`.
    skipped: list[Finding] = field(default_factory=list)
    other_program: list[Finding] = field(default_factory=list)
    # The culprit rows of each fault that several operators may share.
    _shared: dict[Finding, list[int]] = field(default_factory=dict)
    _first_made: dict[str, Finding] = field(default_factory=dict)
    # The weights that the program holds other values for, and the culprit rows that read each.
    _stale: dict[str, list[int]] = field(default_factory=dict)
    # The worst error of the outputs, among runs in which every step is right.
    _drift: float = 0.0
    # The numbers of the rows that were not checked, by reason.
    _excused: dict[Finding, list[int]] = field(default_factory=dict)
    # By stale weight: the module that computes with it.
    _readers: dict[str, str] = field(default_factory=dict)
    # By culprit: the weights that could not be looked up in the program.
    _uncompared: dict[int, list[str]] = field(default_factory=dict)
    # For each culprit row, whether float16 arithmetic would explain it.
    _fits_float16: list[bool] = field(default_factory=list)

    def add_run(self, run: CheckedRun, tensors: Sequence[CheckedTensor], rows: Sequence[Row]) -> None:
        earlier = {(each.code, each.names) for each in self.findings if each.cause is Cause.INPUT}
        self.findings += (each for each in run.findings if (each.code, each.names) not in earlier)
        has_fault = any(each.severity is Severity.FAULT for each in run.findings)
        narrow = _backends_that_mostly_differ(tensors)
        for number, (tensor, row) in enumerate(zip(tensors, rows, strict=True), len(self.rows)):
            if (
                tensor.judgment.excuse
                and not (has_fault and tensor.failed)
                and tensor.judgment.excuse.cause is None
            ):
                self._excused.setdefault(tensor.judgment.excuse, []).append(number)
            elif row.status == CULPRIT:
                self._fits_float16.append(tensor.judgment.fits_float16 and row.backend in narrow)
            self.findings += (each.about(rows=[number]) for each in self._first_nonfinite(run, tensor))
            self.findings += (each.about(rows=[number]) for each in (tensor.misread, tensor.variant) if each)
            if tensor.shared_fault and row.status == CULPRIT:
                self._shared.setdefault(tensor.shared_fault, []).append(number)
        self._add_stale(run, tensors, rows)
        self._add_drift(run, rows)
        self.findings += _restarts(run, rows, len(self.rows))
        self.findings += nan_warnings(run, self._first_made.get("NaN"))
        self.findings += _coverage(run, rows)
        if _most_weight_readers_differ(run, tensors) and not (
            all(self._fits_float16) or len(self._stale) > 1
        ):
            self.findings.append(remark("other_checkpoint"))
        self.rows += rows

    def _first_nonfinite(self, run: CheckedRun, tensor: CheckedTensor) -> Iterator[Finding]:
        for first in tensor.first_nonfinite:
            if first.kind not in self._first_made:
                about = run.paired.method.describe([first.node] if first.node else tensor.nodes)
                parts = place_parts(about.module, about.op, about.source)
                is_placed = first.finding.code == "makes_nonfinite"
                found = (
                    routine("first_nonfinite", **dict(first.finding.data), parts=parts)
                    if is_placed
                    else first.finding.saying(parts=parts)
                )
                yield self._first_made.setdefault(first.kind, found.about(aten_nodes=about.aten_nodes))

    def _add_stale(self, run: CheckedRun, tensors: Sequence[CheckedTensor], rows: Sequence[Row]) -> None:
        names = run.paired.method.program.weight_names
        stale = {holder for each in tensors for holder in each.stale}
        for number, (tensor, row) in enumerate(zip(tensors, rows, strict=True), len(self.rows)):
            is_culprit = row.status == CULPRIT
            # Without the program, one node that only moves a weight speaks for all that read it.
            read = (
                stale.intersection(tensor.check.leaves) if is_culprit and not run.paired.method.plan else ()
            )
            for holder in tensor.stale or read:
                self._stale.setdefault(names.get(holder, holder), []).extend([number] if is_culprit else [])
                self._readers[names.get(holder, holder)] = _module_reading(run.paired, holder)
            if is_culprit and tensor.uncompared and not tensor.stale:
                self._uncompared[number] = [names.get(holder, holder) for holder in tensor.uncompared]

    def _add_drift(self, run: CheckedRun, rows: Sequence[Row]) -> None:
        if not run.tainted and all(row.status == OK for row in rows):
            returned = set(refs_in(run.paired.program.user_outputs))
            allowed = max((row.allowance or 0 for row in rows if row.value in returned), default=0)
            error = distance(run.device_outputs, run.reference_outputs) or 0.0
            self._drift = max(self._drift, error if error > allowed else 0.0)

    def _stale_weights(self) -> Iterator[Finding]:
        """One finding for each weight, or one for all where they are many."""
        names = list(self._stale)
        for group in [names] if len(names) > _LISTED_WEIGHTS else [[name] for name in names]:
            rows = sorted(number for name in group for number in self._stale[name])
            nodes = (node for number in rows for node in self.rows[number].aten_nodes)
            code = "stale_weight" if rows else "stale_unused_weight"
            yield fault(code, Cause.CONSTANT, names=tuple(map(self._weight_label, group))).about(
                rows=rows, aten_nodes=nodes, names=group
            )

    def _weight_label(self, name: str) -> str:
        """A quantizer gives weights names such as `_frozen_param3`, which tell the user nothing."""
        module = self._readers[name]
        return f"{name} (in {module})" if module and "." not in name else name

    def conclude(self) -> tuple[Finding, tuple[Finding, ...], list[int]]:
        """The summary, all findings with the most important first, and the culprits."""
        culprits = rank_culprits(self.rows)
        explained = {number for rows in (*self._stale.values(), *self._shared.values()) for number in rows}
        blamed = [self._blaming(each) for each in culprits if each not in explained]
        findings = [*blamed, *self._shared_faults(), *self._stale_weights(), *self.findings]
        if self._drift > _NOTABLE_DRIFT and verdict_of(findings) != DIVERGED:
            findings.append(remark("amplified_rounding", error=self._drift))
        if unknown := tuple(dict.fromkeys(name for each in self._uncompared.values() for name in each)):
            note = remark("constants_not_compared", names=unknown)
            findings.append(note.about(rows=self._uncompared, names=unknown))
        harmless, skipped = self._unchecked()
        findings += [*harmless, *self._canceling()]
        if self._fits_float16 and all(self._fits_float16):
            findings.append(remark("float16_hint"))
        checked = sum(row.status != UNCHECKED for row in self.rows)
        grounds = Grounds(checked, [*skipped, *self.skipped], list(self._blunt()), self.other_program)
        ordered = weighed(findings, grounds)
        summary = ordered[0] if verdict_of(ordered) != MATCH else _agreement(checked, len(self.rows), ordered)
        if len(blamed) > 1:
            summary = remark("and_more_places", first=summary, count=len(blamed) - 1)
        return summary, ordered, culprits

    def _blaming(self, culprit: int) -> Finding:
        """With the same place's rows in other runs, the earliest of which is where the fault begins."""
        worst = self.rows[culprit]
        alike = (
            n
            for n, row in enumerate(self.rows)
            if row.status == CULPRIT and _place_of(row) == _place_of(worst)
        )
        return _blaming(worst).about(rows=[culprit, *alike])

    @property
    def sensitivity(self) -> float | None:
        passed = [row for row in self.rows if row.status in (OK, INHERITED) and not self._cancels(row)]
        known = [row.sensitivity for row in passed if row.sensitivity is not None]
        return max(known) if known and len(known) == len(passed) else None

    def _cancels(self, row: Row) -> bool:
        """One float32 operator whose terms cancel has no meaningful relative error."""
        return (row.sensitivity or 0) > BLUNT and not (row.has_tolerance or self.has_chosen_precision)

    def _canceling(self) -> Iterator[Finding]:
        if rows := [
            number for number, row in enumerate(self.rows) if row.status == OK and self._cancels(row)
        ]:
            yield remark("terms_cancel", count=len(rows)).about(rows=rows)

    def _shared_faults(self) -> Iterator[Finding]:
        for finding, numbers in self._shared.items():
            rows = sorted((self.rows[each] for each in numbers), key=lambda row: -(row.impact or 0))
            places = tuple(dict.fromkeys(place(row.module, row.op, row.source) for row in rows))
            nodes = (node for row in rows for node in row.aten_nodes)
            yield replace(
                finding.saying(places=places), source=rows[0].source, remedy=f"{finding.code}_remedy"
            ).about(rows=numbers, aten_nodes=nodes)

    def _blunt(self) -> Iterator[Finding]:
        """One finding, for the partition with the widest allowance."""
        if numbers := self._excused.get(BLUNT_CHECK):
            row = max((self.rows[each] for each in numbers), key=lambda row: row.allowance or 0)
            where = place(row.module, row.op, None if row.is_partition else row.source)
            code = "blunt_partition" if row.is_partition else "blunt_operator"
            found = remark(
                code,
                place=where,
                at=row.instruction,
                backend=row.backend,
                allowance=row.allowance,
                error=row.own_rel_l2,
            )
            yield found.about(rows=numbers, aten_nodes=row.aten_nodes)

    def _unchecked(self) -> tuple[list[Finding], list[Finding]]:
        """The reasons that leave the verdict as it is, and those that keep it from `match`."""
        reasons = sorted(
            self._excused.keys() - {BLUNT_CHECK},
            key=lambda each: (-len(self._excused[each]), self._excused[each]),
        )
        found = {
            r: remark("not_checked", count=len(self._excused[r]), reason=r).about(rows=self._excused[r])
            for r in reasons
        }
        harmless = [found[each] for each in reasons if each.code in _HARMLESS]
        others = [found[each] for each in reasons if each.code not in _HARMLESS]
        is_cut = max(len(harmless), len(others)) > _LISTED_REASONS
        return [*harmless[:_LISTED_REASONS], *([remark("more_reasons")] if is_cut else [])], others[
            :_LISTED_REASONS
        ]


def _module_reading(paired: PairedRun, weight: str) -> str:
    readers = paired.program.graph.consumers.get(weight)
    if not readers:
        return ""
    if "quantize" in readers[0].op:
        return _module_reading(paired, readers[0].outputs[0])
    return paired.method.origins[readers[0]].module


def _restarts(run: CheckedRun, rows: Sequence[Row], first_number: int) -> Iterator[Finding]:
    """A random value is taken from the device too, but no error comes before it."""
    for number, row in enumerate(rows, first_number):
        if row.value in run.restarted and row.finding and row.finding[0].code != RANDOM:
            yield remark("reference_restarted", place=place(row.module, row.op, row.source)).about(
                rows=[number]
            )
            return


def _coverage(run: CheckedRun, rows: Sequence[Row]) -> Iterator[Finding]:
    paired = run.paired
    if paired.failed_at is not None:
        about = paired.method.describe(paired.placement.members[-1] if paired.placement.members else [])
        parts = place_parts(about.module, about.op, about.source)
        yield doubt("run_failed", run=run.number, instruction=paired.failed_at, parts=parts)
    elif not rows:
        yield doubt("run_without_tensors", run=run.number)
    elif all(each.instruction is None for each in paired.results):
        yield remark("only_outputs")


def _agreement(checked: int, total: int, findings: Sequence[Finding]) -> Finding:
    agrees = remark("all_agree" if checked == total > 1 else "agrees", count=checked)
    warnings = tuple(each for each in findings if each.severity is Severity.WARNING)
    return remark("agrees_but", first=agrees, warnings=warnings) if warnings else agrees


def _most_weight_readers_differ(run: CheckedRun, tensors: Sequence[CheckedTensor]) -> bool:
    weights = run.paired.program.weight_names
    readers: dict[TensorGroup, bool] = {}
    for each in tensors:
        if each.own and any(leaf in weights and leaf.startswith("p_") for leaf in each.check.leaves):
            readers[each.check] = readers.get(each.check, False) or each.failed
    return len(readers) >= 3 and sum(readers.values()) >= 0.75 * len(readers)


def _backends_that_mostly_differ(tensors: Sequence[CheckedTensor]) -> set[str]:
    """A backend that computes in float16 does so throughout, and its products show that most plainly."""
    failed: dict[str, dict[TensorGroup, bool]] = {each.result.backend: {} for each in tensors}
    for each in tensors:
        if any(family_of(node) is Family.PRODUCT for node in each.nodes):
            checks = failed[each.result.backend]
            checks[each.check] = checks.get(each.check, False) or each.failed
    return {backend for backend, checks in failed.items() if 2 * sum(checks.values()) >= len(checks)}


def _blaming(row: Row) -> Finding:
    if row.instruction is None:
        found = fault("wrong_output", Cause.OPERATOR, output=row.output)
    elif row.is_partition:
        count = len(row.aten_nodes) or len(row.nodes)
        code = "wrong_partition_in" if row.module else "wrong_partition"
        found = fault(
            code, Cause.OPERATOR, count=count, module=row.module, backend=row.backend, at=row.instruction
        )
    else:
        found = fault(
            "wrong_node", Cause.OPERATOR, place=place(row.module, row.op, row.source), at=row.instruction
        )
    return replace(found, source=None if row.is_partition else row.source).about(aten_nodes=row.aten_nodes)


def _place_of(row: Row) -> tuple[str, frozenset[str]]:
    return row.method, frozenset(row.aten_nodes or row.edge_nodes)


def rank_culprits(rows: Sequence[Row]) -> list[int]:
    """The worst row of each faulty place, by its impact and then by its own error.

    An output of a partition is left out where its nodes only include those of another faulty output.
    """
    failing = [number for number, row in enumerate(rows) if row.status == CULPRIT]
    places: dict[tuple[str, frozenset[str]], int] = {}
    for number in sorted(failing, key=lambda number: -(rows[number].own_rel_l2 or 0)):
        row = rows[number]
        places.setdefault(_place_of(row), number)
    by_instruction: dict[tuple[str, int | None], list[frozenset[str]]] = {}
    for (method, nodes), number in places.items():
        by_instruction.setdefault((method, rows[number].instruction), []).append(nodes)
    kept = [
        number
        for (method, nodes), number in places.items()
        if not any(other < nodes for other in by_instruction[method, rows[number].instruction])
    ]
    return sorted(kept, key=lambda number: -(rows[number].impact or 0))
