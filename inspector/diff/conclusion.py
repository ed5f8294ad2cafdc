"""Gathers the findings of all runs, and ranks the culprits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.result import CULPRIT, UNCHECKED, Row
from inspector.diff.run_checker import CheckedRun
from inspector.findings import (
    MATCH,
    Cause,
    Finding,
    Severity,
    doubt,
    fault,
    place,
    place_parts,
    ranked,
    remark,
    verdict_of,
)
from inspector.mapping.pairing.checks import Check
from inspector.numerics.families import Family, family_of
from inspector.replay.evaluate import RANDOM

_LISTED_REASONS = 5
# An output this far from the reference is worth a word even where every step is right.
_NOTABLE_DRIFT = 1e-2


@dataclass
class Conclusion:
    findings: list[Finding] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    _kinds_found: set[str] = field(default_factory=set)
    # The numbers of the rows that were not checked, by reason.
    _excused: dict[Finding, list[int]] = field(default_factory=dict)
    # For each culprit row, whether float16 arithmetic would explain it.
    _fits_float16: list[bool] = field(default_factory=list)

    def add_run(self, run: CheckedRun, tensors: Sequence[CheckedTensor], rows: Sequence[Row]) -> None:
        self.findings += run.findings
        has_fault = any(each.severity is Severity.FAULT for each in run.findings)
        narrow = _backends_that_mostly_differ(tensors)
        for number, (tensor, row) in enumerate(zip(tensors, rows, strict=True), len(self.rows)):
            if tensor.judgment.excuse and not (has_fault and tensor.failed):
                self._excused.setdefault(tensor.judgment.excuse, []).append(number)
            elif row.status == CULPRIT:
                self._fits_float16.append(tensor.judgment.fits_float16 and row.backend in narrow)
            self.findings += (each.about(rows=[number]) for each in self._first_nonfinite(run, tensor))
        self.findings += _coverage(run, rows)
        if _most_weight_readers_differ(run, tensors) and not all(self._fits_float16):
            self.findings.append(remark("other_checkpoint"))
        self.rows += rows

    def _first_nonfinite(self, run: CheckedRun, tensor: CheckedTensor) -> Iterator[Finding]:
        for first in tensor.first_nonfinite:
            if first.kind not in self._kinds_found:
                self._kinds_found.add(first.kind)
                about = run.paired.method.describe([first.node] if first.node else tensor.nodes)
                parts = place_parts(about.module, about.op, about.source)
                found = remark("first_nonfinite", **dict(first.finding.data), parts=parts)
                yield found.about(aten_nodes=about.aten_nodes)

    def conclude(self) -> tuple[Finding, tuple[Finding, ...], list[int]]:
        """The summary, all findings with the most important first, and the culprits."""
        culprits = rank_culprits(self.rows)
        findings = [*(_blaming(self.rows[each]).about(rows=[each]) for each in culprits), *self.findings]
        findings += self._unchecked()
        if self._fits_float16 and all(self._fits_float16):
            findings.append(remark("float16_hint"))
        checked = sum(row.status != UNCHECKED for row in self.rows)
        if not checked and verdict_of(findings) == MATCH:
            findings.append(doubt("nothing_checked"))
        ordered = ranked(findings)
        if verdict_of(ordered) == MATCH:
            return (
                remark("all_agree" if checked == len(self.rows) > 1 else "agrees", count=checked),
                ordered,
                [],
            )
        more = remark("and_more_places", first=ordered[0], count=len(culprits) - 1)
        return more if len(culprits) > 1 else ordered[0], ordered, culprits

    def _unchecked(self) -> Iterator[Finding]:
        # A random value leaves the verdict as it is, so it must not crowd out a reason that changes it.
        reasons = sorted(self._excused, key=lambda each: (each.code == RANDOM, -len(self._excused[each])))
        for reason in reasons[:_LISTED_REASONS]:
            rows = self._excused[reason]
            found = remark("not_checked", count=len(rows), reason=reason).about(rows=rows)
            yield found if reason.code == RANDOM else replace(found, severity=Severity.DOUBT)
        if len(reasons) > _LISTED_REASONS:
            yield remark("more_reasons")


def _coverage(run: CheckedRun, rows: Sequence[Row]) -> Iterator[Finding]:
    paired = run.paired
    if paired.failed_at is not None:
        about = paired.method.describe(paired.placement.members[-1] if paired.placement.members else [])
        parts = place_parts(about.module, about.op, about.source)
        yield doubt("run_failed", run=run.number, instruction=paired.failed_at, parts=parts)
    elif not rows:
        yield doubt("run_without_tensors", run=run.number)
    elif all(row.instruction is None for row in rows):
        yield remark("only_outputs")
    is_clean = rows and not run.tainted and not any(row.status in (CULPRIT, UNCHECKED) for row in rows)
    if is_clean and (rows[-1].rel_l2 or 0) > max(_NOTABLE_DRIFT, rows[-1].allowance or 0):
        yield remark("amplified_rounding", error=rows[-1].rel_l2)


def _most_weight_readers_differ(run: CheckedRun, tensors: Sequence[CheckedTensor]) -> bool:
    weights = run.paired.program.weight_names
    readers: dict[Check, bool] = {}
    for each in tensors:
        if each.own and any(leaf in weights and leaf.startswith("p_") for leaf in each.check.leaves):
            readers[each.check] = readers.get(each.check, False) or each.failed
    return len(readers) >= 3 and sum(readers.values()) >= 0.75 * len(readers)


def _backends_that_mostly_differ(tensors: Sequence[CheckedTensor]) -> set[str]:
    """A backend that computes in float16 does so throughout, and its products show that most plainly."""
    failed: dict[str, dict[Check, bool]] = {each.result.backend: {} for each in tensors}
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
    return found.about(aten_nodes=row.aten_nodes)


def rank_culprits(rows: Sequence[Row]) -> list[int]:
    """The worst row of each faulty place. A partition's output that only includes another's is left out."""
    failing = [number for number, row in enumerate(rows) if row.status == CULPRIT]
    places: dict[tuple[str, frozenset[str]], int] = {}
    for number in sorted(failing, key=lambda number: -(rows[number].own_rel_l2 or 0)):
        row = rows[number]
        places.setdefault((row.method, frozenset(row.aten_nodes or row.edge_nodes)), number)
    by_instruction: dict[tuple[str, int | None], list[frozenset[str]]] = {}
    for (method, nodes), number in places.items():
        by_instruction.setdefault((method, rows[number].instruction), []).append(nodes)
    return [
        number
        for (method, nodes), number in places.items()
        if not any(other < nodes for other in by_instruction[method, rows[number].instruction])
    ]
