"""From judged tensors to rows: who is to blame, who only inherits, and where nothing can be said."""

from __future__ import annotations

from collections.abc import Sequence

from inspector.diff.judgment import Judgment
from inspector.diff.one_run import JudgedRun
from inspector.diff.result import CULPRIT, INHERITED, OK, UNCHECKED, Row
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import GUESSED_PARTITION
from inspector.mapping.unroll import WRITE_BACK, is_glue
from inspector.numerics.families import Family, family_of

_OVERWRITTEN = (
    "The program returned other values than the instruction logged: their memory was overwritten later."
)
_BAD_COPY = (
    "This only copies values: it read the wrong ones, or its input's memory was overwritten before it ran."
)


class Blame:
    def __init__(self, run: JudgedRun) -> None:
        self._run = run
        self._paired = run.prober.paired
        self._graph = self._paired.program.graph
        self._failed_at = self._paired.failed_at
        self._producers: dict[str, Judgment] = {}
        self._last_unpaired: Judgment | None = None
        self.tainted = set(run.tainted)
        self.judgments: list[Judgment] = []
        self._statuses: dict[Judgment, tuple[str, tuple[str, ...]]] = {}
        self._readers: dict[str, list[Judgment]] = {}
        for judgment in run.judgments:
            for leaf in judgment.check.leaves:
                self._readers.setdefault(leaf, []).append(judgment)
        for judgment in run.judgments:
            self._decide(judgment)
        self.judgments.sort(key=lambda each: each.result.order)

    def rows(self, case: int | None) -> list[Row]:
        return [self._row(judgment, case) for judgment in self.judgments]

    def reaches(self, value: str) -> bool:
        """Whether a fault has reached the value."""
        cone = self._graph.cone([value], self._producers.__contains__)
        return not self.tainted.isdisjoint([value, *(each for node in cone for each in node.inputs)])

    def _decide(self, judgment: Judgment) -> None:
        result = judgment.result
        cone, leaves = self._upstream(judgment)
        feeders = [self._producers[value] for value in leaves if value in self._producers]
        if result.instruction is not None and result.instruction == self._failed_at:
            judgment.excuse = "the run failed at this instruction"
        elif judgment.failed and judgment.excuse is None:
            judgment.excuse = self._doubt_of(judgment) or self._doubt_upstream(feeders)
        reached = not self.tainted.isdisjoint(leaves)
        error = judgment.accumulated
        if judgment.excuse is not None:
            status = UNCHECKED
        elif judgment.failed:
            status = CULPRIT
        else:
            own = judgment.own.rel_l2 if judgment.own else 0.0
            status = (
                INHERITED
                if reached and error and error.rel_l2 > max(judgment.allowance or 0, 2 * own)
                else OK
            )
        if result.value is None:
            self._last_unpaired = judgment
        else:
            self._producers[result.value] = judgment
            if reached or judgment.failed:
                self.tainted.add(result.value)
        # An output that repeats what an instruction logged adds nothing.
        if not (
            judgment.check.is_program_output and not judgment.nodes and result.value and not judgment.failed
        ):
            self.judgments.append(judgment)
            self._statuses[judgment] = status, self._suspects(judgment, cone, feeders)

    def _upstream(self, judgment: Judgment) -> tuple[Sequence[Node], Sequence[str]]:
        check, value = judgment.check, judgment.result.value
        if value is None or len(check.members) == 1 or len(check.results) == 1:
            return check.cone, check.leaves
        leaves = set(check.leaves)
        cone = self._graph.cone([value], leaves.__contains__)
        return cone, [
            each for each in dict.fromkeys([value, *(v for n in cone for v in n.inputs)]) if each in leaves
        ]

    def _doubt_of(self, judgment: Judgment) -> str | None:
        """A guess at a partition's nodes is confirmed where all readers of its output agree."""
        result = judgment.result
        if result.doubt != GUESSED_PARTITION:
            return result.doubt
        readers = self._readers.get(result.value or "", [])
        confirmed = any(each.own for each in readers) and not any(each.failed for each in readers)
        return None if confirmed else result.doubt

    def _doubt_upstream(self, feeders: list[Judgment]) -> str | None:
        if any(feeder.failed and self._doubt_of(feeder) for feeder in feeders):
            return "it reads a tensor that may be paired with the wrong node"
        unpaired = self._last_unpaired
        if unpaired and min((feeder.result.order for feeder in feeders), default=-1) < unpaired.result.order:
            return (
                f"its input may have passed through instruction {unpaired.result.instruction}, which is not "
                "in the recorded graph"
            )
        return None

    def _suspects(self, judgment: Judgment, cone: Sequence[Node], feeders: list[Judgment]) -> tuple[str, ...]:
        unlogged = [
            node
            for node in cone
            if not is_glue(node)
            and node.base_op != "view_copy"
            and node.op != WRITE_BACK
            and node.outputs[0] in self._graph.tensors
        ]
        by_value = [node for feeder in feeders if feeder.result.rivals for node in feeder.nodes]
        describe = self._paired.method.describe
        others = set(unlogged + by_value) - set(judgment.nodes)
        own = set(describe(judgment.nodes).aten_nodes) if others else set()
        return tuple(
            n for n in describe(sorted(others, key=self._graph.order.__getitem__)).aten_nodes if n not in own
        )

    def _only_copies(self, judgment: Judgment) -> bool:
        logged_inputs = all(value in self._producers for value in judgment.check.leaves)
        return logged_inputs and all(is_glue(n) or family_of(n) is Family.MOVES for n in judgment.check.cone)

    def _row(self, judgment: Judgment, case: int | None) -> Row:
        result, own, accumulated = judgment.result, judgment.own, judgment.accumulated
        about = self._paired.method.describe(judgment.nodes)
        status, suspects = self._statuses[judgment]
        finding = judgment.finding
        if judgment.excuse:
            finding = judgment.excuse[0].upper() + judgment.excuse[1:] + "."
        elif status == CULPRIT and not judgment.nodes:
            finding = _OVERWRITTEN
        elif status == CULPRIT and not finding and self._only_copies(judgment):
            finding = _BAD_COPY
        elif not finding and judgment.births:
            finding = " ".join(
                f"It makes {each.kind} {each.side}, from {each.inputs}." for each in judgment.births
            )
        counted = accumulated or own
        return Row(
            method=self._paired.method.name,
            run=self._run.number,
            case=case,
            instruction=result.instruction,
            output=result.output,
            status=status,
            op=about.op,
            module=about.module,
            source=about.source,
            backend=result.backend,
            allowance=judgment.allowance,
            finding=finding,
            own_max_steps=judgment.max_steps,
            nonfinite=counted.nonfinite if counted else judgment.nonfinite,
            reference_nonfinite=counted.reference_nonfinite if counted else None,
            shape=result.tensor.sizes,
            dtype=result.tensor.dtype,
            pairing=result.evidence,
            value=result.value,
            identifier=result.identifier,
            debug_handles=about.debug_handles,
            edge_nodes=about.edge_nodes,
            aten_nodes=about.aten_nodes,
            suspects=suspects,
            has_tolerance=judgment.has_tolerance,
            custom=judgment.custom,
            nodes=tuple(node for node in judgment.nodes if not is_glue(node)),
            **(accumulated.by_name() if accumulated else {}),
            **(own.by_name("own_") if own else {}),
        )
