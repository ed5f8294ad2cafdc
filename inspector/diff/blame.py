"""From checked tensors to rows: who is to blame, who only inherits, and where nothing can be said."""

from __future__ import annotations

from collections.abc import Sequence

from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.result import CULPRIT, INHERITED, OK, UNCHECKED, Row
from inspector.diff.run_checker import CheckedRun
from inspector.findings import Cause, Finding, fault, remark
from inspector.ir.control_flow import WRITE_BACK, is_glue
from inspector.ir.graph import CLAMPS, Node
from inspector.mapping.pairing.checks import BACKENDS_OWN, BY_VALUE, GUESSED_FUSION, GUESSED_PARTITION
from inspector.numerics.families import Family, family_of

BLUNT_CHECK = remark("blunt_check")
# These are exact, as copies are, but a wrong limit or comparison makes them differ too.
_SELECTING = (*CLAMPS, "clamp_min", "clamp_max", "abs", "neg", "maximum", "minimum", "where", "masked_fill")


class Blame:
    def __init__(self, run: CheckedRun) -> None:
        self._run = run
        self._paired = run.paired
        self._graph = self._paired.program.graph
        self._failed_at = self._paired.failed_at
        self._producers: dict[str, CheckedTensor] = {}
        self._last_unpaired: CheckedTensor | None = None
        self.tainted = set(run.tainted)
        self.tensors: list[CheckedTensor] = []
        self._statuses: dict[CheckedTensor, tuple[str, tuple[str, ...]]] = {}
        self._readers: dict[str, list[CheckedTensor]] = {}
        for tensor in run.tensors:
            for leaf in tensor.check.leaves:
                self._readers.setdefault(leaf, []).append(tensor)
        for tensor in run.tensors:
            self._decide(tensor)
        self.tensors.sort(key=lambda each: each.result.order)

    def rows(self, case: int | None) -> list[Row]:
        return [self._row(tensor, case) for tensor in self.tensors]

    def reaches(self, value: str) -> bool:
        """Whether a fault has reached the value."""
        if self._run.is_skimmed:
            return bool(self.tainted)
        cone = self._graph.cone([value], self._producers.__contains__)
        return not self.tainted.isdisjoint([value, *(each for node in cone for each in node.inputs)])

    def _decide(self, tensor: CheckedTensor) -> None:
        result = tensor.result
        cone, leaves = self._upstream(tensor)
        feeders = [self._producers[value] for value in leaves if value in self._producers]
        if result.instruction is not None and result.instruction == self._failed_at:
            tensor.excuse(remark("failed_here"))
        elif tensor.failed and tensor.judgment.excuse is None:
            tensor.excuse(self._doubt_of(tensor) or self._doubt_upstream(feeders))
        elif tensor.judgment.is_blunt:
            tensor.excuse(BLUNT_CHECK)
        if tensor.failed and tensor.judgment.excuse is None and tensor.is_second_copy:
            tensor.misread = fault("output_overwritten", Cause.MEMORY, output=result.output)
        reached = bool(tensor.misread) or not self.tainted.isdisjoint(leaves)
        error = tensor.accumulated
        if self._run.is_skimmed:
            self.tensors.append(tensor)
            self._statuses[tensor] = INHERITED if self.tainted else OK, ()
            return
        if tensor.judgment.excuse is not None:
            status = UNCHECKED
        elif tensor.failed and not tensor.misread:
            status = CULPRIT
        else:
            own = tensor.own.rel_l2 if tensor.own else 0.0
            status = (
                INHERITED
                if reached and error and error.rel_l2 > max(tensor.judgment.allowance or 0, 2 * own)
                else OK
            )
        if result.value is None:
            self._last_unpaired = self._last_unpaired if result.doubt == BACKENDS_OWN else tensor
        else:
            self._producers[result.value] = tensor
            if reached or tensor.failed:
                self.tainted.add(result.value)
        # An output that repeats what an instruction logged adds nothing.
        if not tensor.is_second_copy or tensor.failed or tensor.misread:
            self.tensors.append(tensor)
            self._statuses[tensor] = status, self._suspects(tensor, cone, feeders)

    def _upstream(self, tensor: CheckedTensor) -> tuple[Sequence[Node], Sequence[str]]:
        check, value = tensor.check, tensor.result.value
        if value is None or len(check.members) == 1 or len(check.results) == 1:
            return check.cone, check.leaves
        leaves = set(check.leaves)
        cone = self._graph.cone([value], leaves.__contains__)
        return cone, [
            each for each in dict.fromkeys([value, *(v for n in cone for v in n.inputs)]) if each in leaves
        ]

    def _doubt_of(self, tensor: CheckedTensor) -> Finding | None:
        """A guess at an instruction's nodes is confirmed where all readers of its output agree."""
        result = tensor.result
        if result.doubt not in (GUESSED_PARTITION, GUESSED_FUSION):
            return result.doubt
        readers = self._readers.get(result.value or "", [])
        confirmed = any(each.own for each in readers) and not any(each.failed for each in readers)
        return None if confirmed else result.doubt

    def _doubt_upstream(self, feeders: list[CheckedTensor]) -> Finding | None:
        if any(feeder.failed and self._doubt_of(feeder) for feeder in feeders):
            return remark("reads_guess")
        unpaired = self._last_unpaired
        if unpaired and min((feeder.result.order for feeder in feeders), default=-1) < unpaired.result.order:
            return remark("reads_unpaired", instruction=unpaired.result.instruction)
        return None

    def _suspects(
        self, tensor: CheckedTensor, cone: Sequence[Node], feeders: list[CheckedTensor]
    ) -> tuple[str, ...]:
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
        others = set(unlogged + by_value) - set(tensor.nodes)
        own = set(describe(tensor.nodes).aten_nodes) if others else set()
        return tuple(
            n for n in describe(sorted(others, key=self._graph.order.__getitem__)).aten_nodes if n not in own
        )

    def _only_copies(self, tensor: CheckedTensor) -> bool:
        logged_inputs = all(value in self._producers for value in tensor.check.leaves)
        nodes = [node for node in tensor.check.cone if not is_glue(node)]
        return logged_inputs and all(
            family_of(n) is Family.MOVES and n.base_op not in _SELECTING for n in nodes
        )

    def _finding(self, tensor: CheckedTensor) -> tuple[Finding, ...]:
        if tensor.judgment.excuse:
            return (tensor.judgment.excuse,)
        if confirmed := tensor.misread or tensor.variant:
            return (confirmed,)
        if tensor.shared_fault:
            return (remark(f"{tensor.shared_fault.code}_here"),)
        found = (*(each.finding for each in tensor.first_nonfinite), *tensor.judgment.evidence)
        return (
            (remark("bad_copy"),)
            if tensor.failed and not (found or tensor.stale) and self._only_copies(tensor)
            else found
        )

    def _row(self, tensor: CheckedTensor, case: int | None) -> Row:
        result, own, accumulated = tensor.result, tensor.own, tensor.accumulated
        about = self._paired.method.describe(tensor.nodes)
        status, suspects = self._statuses[tensor]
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
            allowance=tensor.judgment.allowance,
            finding=self._finding(tensor),
            own_max_steps=tensor.max_steps,
            nonfinite=counted.nonfinite if counted else tensor.nonfinite,
            reference_nonfinite=counted.reference_nonfinite if counted else None,
            shape=result.tensor.sizes,
            dtype=result.tensor.dtype,
            pairing=BY_VALUE if tensor.copy_of else result.evidence,
            value=result.value or tensor.copy_of,
            identifier=result.identifier,
            debug_handles=about.debug_handles,
            edge_nodes=about.edge_nodes,
            aten_nodes=about.aten_nodes,
            suspects=suspects,
            sensitivity=tensor.sensitivity,
            has_tolerance=tensor.has_tolerance,
            custom=tensor.custom,
            nodes=tuple(node for node in tensor.nodes if not is_glue(node)),
            **(accumulated.by_name() if accumulated else {}),
            **(own.by_name("own_") if own else {}),
        )
