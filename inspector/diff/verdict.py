"""The verdict, the culprits, and all else that the user should hear of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from inspector.diff.blame import Blame
from inspector.diff.judgment import Judgment
from inspector.diff.one_run import JudgedRun
from inspector.diff.result import CULPRIT, DIVERGED, INCONCLUSIVE, MATCH, UNCHECKED, Row
from inspector.mapping.pairing.checks import Check
from inspector.numerics.families import Family, family_of

_LISTED_REASONS = 5
# An output this far from the reference is worth a word even where every step is right.
_NOTABLE_DRIFT = 1e-2
PASSES_UNCHECKED = (
    "The device was held to the graph after the transform passes. To check those, run `etinspect stages`, "
    "or run.stages() in Python."
)


@dataclass
class Findings:
    """Sentences. A fault makes the verdict `diverged`, and a doubt keeps it from `match`."""

    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _born: set[str] = field(default_factory=set)
    _excuses: Counter[tuple[str, bool]] = field(default_factory=Counter)
    _half: list[bool] = field(default_factory=list)
    _has_passes: bool = False

    def add_run(self, run: JudgedRun, blame: Blame, rows: Sequence[Row]) -> None:
        self.faults += run.faults
        self.doubts += run.doubts
        self.notes += run.notes
        method = run.prober.paired.method
        self._has_passes |= "transformed" in method.record.stage_names(method.name)
        narrow = _backends_that_mostly_differ(blame.judgments)
        for judgment, row in zip(blame.judgments, rows, strict=True):
            if row.status == UNCHECKED and not (run.faults and judgment.failed):
                self._excuses[judgment.excuse or "", judgment.unknowable] += 1
            elif row.status == CULPRIT:
                self._half.append(judgment.fits_half and judgment.result.backend in narrow)
            self._add_births(run, judgment, row)
        self._add_coverage(run, rows)
        self._add_other_weights(run, blame.judgments)

    def _add_births(self, run: JudgedRun, judgment: Judgment, row: Row) -> None:
        for birth in judgment.births:
            if birth.kind not in self._born:
                self._born.add(birth.kind)
                about = run.prober.paired.method.describe([birth.node]) if birth.node else row
                place = ", ".join(filter(None, (about.module, about.op, about.source)))
                self.notes.append(
                    f"The first {birth.kind} is made {birth.side}, by {place}, from {birth.inputs}."
                )

    def _add_coverage(self, run: JudgedRun, rows: Sequence[Row]) -> None:
        paired = run.prober.paired
        if paired.failed_at is not None:
            placement = paired.placement
            about = paired.method.describe(placement.members[-1] if placement.members else [])
            place = ", ".join(filter(None, (about.module, about.op, about.source)))
            self.doubts.append(
                f"Run {run.number} failed at instruction "
                f"{paired.failed_at}{f' ({place})' if place else ''}: nothing after it ran."
            )
        elif not rows:
            self.doubts.append(f"Run {run.number} logged no tensors.")
        elif all(row.instruction is None for row in rows):
            self.notes.append(
                "Only the program's outputs were logged, so a difference cannot be traced to a node. "
                "Set the tracer's debug level to kIntermediateOutputs."
            )
        if (
            not any(row.status in (CULPRIT, UNCHECKED) for row in rows)
            and not run.tainted
            and rows
            and (rows[-1].rel_l2 or 0) > max(_NOTABLE_DRIFT, rows[-1].allowance or 0)
        ):
            self.notes.append(
                f"Every step of run {run.number} is within rounding, yet its last tensor is "
                f"{rows[-1].rel_l2:.1e} from the reference: the model amplifies rounding."
            )

    def _add_other_weights(self, run: JudgedRun, judgments: Sequence[Judgment]) -> None:
        weights = run.prober.paired.program.weight_names
        readers: dict[object, bool] = {}
        for each in judgments:
            if each.own and any(leaf in weights and leaf.startswith("p_") for leaf in each.check.leaves):
                readers[each.check] = readers.get(each.check, False) or each.failed
        if len(readers) >= 3 and sum(readers.values()) >= 0.75 * len(readers) and not all(self._half):
            self.notes.append(
                "Nearly every node that reads a weight differs: the device may run another checkpoint."
            )

    def conclude(self, rows: Sequence[Row], culprits: Sequence[int]) -> tuple[str, str, tuple[str, ...]]:
        """The verdict, a sentence that states it, and the notes."""
        doubts, notes = list(self.doubts), list(self.notes)
        for index, ((excuse, unknowable), count) in enumerate(self._excuses.most_common()):
            if index < _LISTED_REASONS or not (unknowable or doubts):
                (notes if unknowable else doubts).append(f"{_count(count, 'tensor')} not checked: {excuse}.")
        if len(self._excuses) > _LISTED_REASONS:
            notes.append(
                "The table's column `finding` gives the reason for each tensor that was not checked."
            )
        if self._half and all(self._half):
            notes.append(
                "These errors are of the size that float16 arithmetic makes. If the backend computes "
                "in float16, "
                'declare it with --precision float16, or precision="float16" in Python.'
            )
        checked = sum(row.status != UNCHECKED for row in rows)
        if not checked and not doubts:
            doubts.append("No tensor could be checked.")
        everything = tuple(dict.fromkeys([*self.faults, *doubts, *notes]))
        if culprits:
            return DIVERGED, _blaming_sentence(rows, culprits), everything
        if self.faults or doubts:
            return DIVERGED if self.faults else INCONCLUSIVE, everything[0], everything
        return (
            MATCH,
            "The device agrees with the graph, within rounding, on "
            f"{'all ' * (checked == len(rows) > 1)}{_count(checked, 'tensor')}.",
            (*everything, PASSES_UNCHECKED) if self._has_passes else everything,
        )


def _backends_that_mostly_differ(judgments: Sequence[Judgment]) -> set[str]:
    """A backend that computes in float16 does so throughout, and its products show that most plainly."""
    failed: dict[str, dict[Check, bool]] = {each.result.backend: {} for each in judgments}
    for each in judgments:
        if any(family_of(node) is Family.PRODUCT for node in each.nodes):
            checks = failed[each.result.backend]
            checks[each.check] = checks.get(each.check, False) or each.failed
    return {backend for backend, checks in failed.items() if 2 * sum(checks.values()) >= len(checks)}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _blaming_sentence(rows: Sequence[Row], culprits: Sequence[int]) -> str:
    worst = rows[culprits[0]]
    more = f", and at {_count(len(culprits) - 1, 'more place')}" if len(culprits) > 1 else ""
    if worst.instruction is None:
        return f"The device's output {worst.output} differs from the graph's{more}."
    if worst.is_partition:
        inside = f" in {worst.module}" if worst.module else ""
        return (
            f"The device diverges in a partition of {len(worst.aten_nodes) or len(worst.nodes)} "
            f"nodes{inside} that {worst.backend} runs{more}."
        )
    return f"The device diverges at {worst.place}{more}."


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
