"""Judges each logged tensor against its own replay, and measures its accumulated error."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from inspector.backends.portable import PORTABLE
from inspector.diff.causes.confirm import Effect, Hypothesis, Observation, confirm
from inspector.diff.causes.constants import Compared, moved_weight, other_constants
from inspector.diff.causes.flush import flushed_to_zero
from inspector.diff.causes.kernel_variants import kernel_variants
from inspector.diff.causes.misreads import misreads
from inspector.diff.causes.swapped_outputs import swapped_as_logged
from inspector.diff.causes.undefined_cast import undefined_casts
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.nonfinite import KINDS, FirstNonfinite, find_first
from inspector.diff.options import names_of, select
from inspector.diff.own_copies import possible_originals
from inspector.diff.runs.probe import Prober
from inspector.diff.walk import Replayed, Walk
from inspector.findings import Finding, remark
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import BACKENDS_OWN, Logged, TensorGroup
from inspector.numerics.judgment import Expectation, Judgment, judge, sensitivity_of
from inspector.numerics.metrics import comparable, compare


class TensorChecker:
    def __init__(self, walk: Walk, prober: Prober) -> None:
        self._walk, self._options, self._constants = walk, prober.options, prober.constants
        self._sensitivities = prober.sensitivities
        self._kinds_to_find = list(KINDS)

    def check(self, replayed: Replayed) -> list[CheckedTensor]:
        tensors = [self._check_one(replayed, result) for result in replayed.check.results]
        compared = self._constants.of(self._walk, replayed.check)
        tensors = [
            self._with_constants(replayed, each, compared) if each.own and not each.copy_of else each
            for each in tensors
        ]
        swaps = self._swaps(
            replayed, [each for each in tensors if each.own and each.failed and not each.stale]
        )
        for index, tensor in enumerate(tensors):
            if tensor in swaps:
                tensors[index] = replace(tensor, judgment=replace(tensor.judgment, evidence=(swaps[tensor],)))
            elif tensor.own and tensor.failed and not tensor.stale:
                tensors[index] = self._explained(replayed, tensor)
        return tensors

    def _check_one(self, replayed: Replayed, result: Logged) -> CheckedTensor:
        check, device = replayed.check, replayed.devices[result]
        tensor = CheckedTensor(check, result, self._nodes_of(check, result), Judgment(excuse=result.doubt))
        tensor.custom = {prefix + name: None for name in self._options.metrics for prefix in ("", "own_")}
        if result.value is not None:
            self._judge(
                tensor, device, replayed.own.expectation(result.value), replayed.reference[result.value]
            )
        elif result.doubt == BACKENDS_OWN and (copy := self._as_copy(tensor)):
            return copy
        if tensor.own is None:
            tensor.nonfinite = compare(device, device).nonfinite if comparable(device, device) else None
        elif tensor.own.nonfinite or tensor.own.reference_nonfinite:
            self._find_first_nonfinite(tensor, replayed)
        return tensor

    def _as_copy(self, tensor: CheckedTensor) -> CheckedTensor | None:
        """Only agreement pairs a backend's own tensor with a value, so it is never blamed."""
        for value, device, expected in possible_originals(self._walk, tensor.result):
            judgment = judge(device, expected)
            if judgment.error and not (judgment.failed or judgment.is_blunt) and _varies(device):
                producer = self._walk.graph.producers.get(value)
                return replace(
                    tensor,
                    judgment=judgment,
                    copy_of=value,
                    nodes=[producer] if producer else [],
                    sensitivity=0.0,
                )
        return None

    def _judge(self, tensor: CheckedTensor, device: Any, own: Expectation, reference: Any) -> None:
        if comparable(device, reference):
            tensor.accumulated = compare(own.real(device), own.real(reference))
            self._add_custom(tensor, "", own.real(device), own.real(reference))
        tolerance = self._select(self._options.tolerance, tensor)
        tensor.has_tolerance = tolerance is not None
        tensor.judgment = judge(
            device, own, tolerance, tensor.accumulated if own.value is reference else None
        )
        if self._options.precision is not None:
            # The user chose this precision, and with it the wide allowance.
            tensor.judgment = replace(tensor.judgment, is_blunt=False)
        if tensor.own is not None:
            tensor.max_steps = tensor.own.max_abs / own.grid.scale if own.grid else None
            reads_start = any(map(self._walk.is_start, tensor.check.leaves))
            tensor.informative = reads_start and device.dtype != torch.bool and _varies(device)
            self._add_custom(tensor, "own_", own.real(device), own.real(own.value))
            tensor.sensitivity = None if tensor.failed else self._sensitivity(tensor, own)

    def _sensitivity(self, tensor: CheckedTensor, own: Expectation) -> float | None:
        judgment, key = (
            tensor.judgment,
            (self._walk.paired.method, tensor.result.value, tensor.result.tensor.sizes),
        )
        was_measured = judgment.limits is not None and judgment.limits.elements is not None
        if key in self._sensitivities and not was_measured:
            return self._sensitivities[key]
        found = sensitivity_of(judgment, own, accepts_blunt=self._options.precision is not None)
        # A tensor of zeros has no relative error, so it says nothing about the next run.
        self._sensitivities.update({key: found} if found or not own.floor else {})
        return found

    def _nodes_of(self, check: TensorGroup, result: Logged) -> list[Node]:
        graph = self._walk.graph
        if result.doubt == BACKENDS_OWN:
            return []
        if result.value is None or len(check.members) == 1:
            return sorted(check.members, key=graph.order.__getitem__)
        upstream = graph.cone([result.value], set(check.leaves).__contains__)
        if check.is_program_output:
            placed = any(node in self._walk.paired.placement.position_of for node in upstream)
            return upstream if placed else []
        producer = graph.producers.get(result.value)
        return [node for node in upstream if node in check.members] or ([producer] if producer else [])

    def _find_first_nonfinite(self, tensor: CheckedTensor, replayed: Replayed) -> None:
        disagree = tensor.own is not None and tensor.own.mismatched
        for kind in KINDS if disagree else list(self._kinds_to_find):
            if found := find_first(self._walk, replayed, tensor.result, kind):
                tensor.first_nonfinite.append(found)
                self._kinds_to_find = [other for other in self._kinds_to_find if other != kind]

    def _select(self, setting: Any, tensor: CheckedTensor) -> Any:
        if setting is None:
            return None
        return select(setting, names_of(self._walk.paired.method, tensor.nodes, tensor.result.backend))

    def _add_custom(self, tensor: CheckedTensor, prefix: str, *pair: torch.Tensor) -> None:
        for name, setting in self._options.metrics.items():
            if function := self._select(setting, tensor):
                # The replay still needs these tensors, whatever the user's function does to its own.
                tensor.custom[prefix + name] = float(function(*(each.clone() for each in pair)))

    def _observed(self, replayed: Replayed, tensor: CheckedTensor) -> Observation:
        tolerance = self._select(self._options.tolerance, tensor)
        return Observation(
            tensor.result.value or "", replayed.devices[tensor.result], replayed.own, tolerance
        )

    def _swaps(self, replayed: Replayed, failed: list[CheckedTensor]) -> dict[CheckedTensor, Finding]:
        found = {}
        for hypothesis, *pair in swapped_as_logged(failed):
            if confirm(hypothesis, [self._observed(replayed, each) for each in pair]).is_confirmed:
                for one, other in (pair, pair[::-1]):
                    found[one] = remark(
                        "swapped_outputs", output=one.result.output, other=other.result.output
                    )
        return found

    def _explained(self, replayed: Replayed, tensor: CheckedTensor) -> CheckedTensor:
        """The tensor as the first confirmed hypothesis has it."""
        observed, own = self._observed(replayed, tensor), replayed.own
        causes = (
            misreads(self._walk, replayed.check),
            kernel_variants(own),
            flushed_to_zero(own),
            undefined_casts(own),
        )
        for hypothesis in chain(*causes):
            found, finding = confirm(hypothesis, [observed]), hypothesis.finding
            if not found.is_confirmed:
                continue
            if hypothesis.effect is Effect.UNCHECKED:
                return replace(tensor, judgment=replace(tensor.judgment, excuse=finding))
            if hypothesis.effect is Effect.CULPRIT:
                return replace(tensor, shared_fault=finding)
            judgment, expected = found.judgments[0], hypothesis.replay(own).expectation(observed.value)
            steps = judgment.error.max_abs / expected.grid.scale if judgment.error and expected.grid else None
            tensor = replace(
                tensor, judgment=judgment, max_steps=steps, sensitivity=sensitivity_of(judgment, expected)
            )
            return (
                replace(tensor, variant=finding) if hypothesis.variants else replace(tensor, misread=finding)
            )
        return tensor

    def _with_constants(self, replayed: Replayed, tensor: CheckedTensor, compared: Compared) -> CheckedTensor:
        """Names the weights that the program holds other values for, where a replay confirms them."""
        if not compared.differing and not tensor.failed:
            return tensor
        observed = self._observed(replayed, tensor)
        cone = self._walk.graph.cone([observed.value], set(replayed.check.leaves).__contains__)
        for hypothesis in other_constants(compared, cone):
            found, read = confirm(hypothesis, [observed]), tuple(hypothesis.values)
            if found.is_confirmed and tensor.failed:
                return replace(tensor, stale=read, first_nonfinite=_nonfinite_from(hypothesis, tensor))
            if not found.judgments or tensor.failed or tensor.has_tolerance:
                continue
            # Within the allowance, or not used by these inputs, other values are still other values.
            floor = replayed.own.floor.relative
            changed = tuple(
                n for n in read if compare(hypothesis.values[n], self._walk.leaf(n)).rel_l2 > floor
            )
            if changed and found.is_confirmed and (error := found.judgments[0].error):
                evidence = (remark("nearer_with_program_constants", error=error.rel_l2),)
                judgment = replace(tensor.judgment, failed=True, is_blunt=False, evidence=evidence)
                return replace(tensor, stale=changed, judgment=judgment)
            if changed and tensor.result.backend == PORTABLE and len(cone) == 1:
                return replace(tensor, stale=changed)
        if not tensor.failed:
            return tensor
        moved = moved_weight(self._walk, replayed, observed.device, replayed.own.values[observed.value])
        stale = (moved,) if moved and moved not in compared.equal else ()
        return replace(tensor, stale=stale, uncompared=(*compared.unknown, *compared.differing))


def _nonfinite_from(hypothesis: Hypothesis, tensor: CheckedTensor) -> list[FirstNonfinite]:
    """In a partition, a NaN that the program's weight holds is better told by that weight's name."""
    is_in_weight = any(compare(each, each).nonfinite for each in hypothesis.values.values())
    return [
        each for each in tensor.first_nonfinite if not is_in_weight or each.finding.code == "makes_nonfinite"
    ]


def _varies(tensor: torch.Tensor) -> bool:
    return tensor.numel() == 1 or (tensor.numel() > 1 and bool((tensor != tensor[(0,) * tensor.dim()]).any()))
