"""Judges each logged tensor against its own replay, and measures its accumulated error."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from inspector.backends.portable import PORTABLE
from inspector.diff.causes.constants import Constants, moved_weight
from inspector.diff.causes.misreads import misreads
from inspector.diff.causes.nonfinite import KINDS, find_first
from inspector.diff.checked_tensor import CheckedTensor
from inspector.diff.options import Options, names_of, select
from inspector.diff.walk import Replayed, Walk
from inspector.findings import remark
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import BACKENDS_OWN, Check, Logged
from inspector.numerics.judgment import Expectation, Judgment, judge
from inspector.numerics.metrics import comparable, compare
from inspector.numerics.replay import Replay

# Two outputs are swapped when each is this much nearer to the other's reference than to its own.
_SWAPPED = 1e-3
_MAX_CONSTANT_GUESSES = 5
_CLEARLY_NEARER = 0.5


class TensorChecker:
    def __init__(self, walk: Walk, options: Options, constants: Constants) -> None:
        self._walk = walk
        self._options = options
        self._constants = constants
        self._kinds_to_find = list(KINDS)

    def check(self, replayed: Replayed) -> list[CheckedTensor]:
        tensors = [self._check_one(replayed, result) for result in replayed.check.results]
        judged = [each for each in tensors if each.own]
        self._try_program_constants(replayed, judged)
        if failed := [each for each in judged if each.failed and not each.stale]:
            _name_swaps(replayed, failed)
            self._try_misreads(replayed, failed)
        return tensors

    def _check_one(self, replayed: Replayed, result: Logged) -> CheckedTensor:
        check, device = replayed.check, replayed.devices[result]
        tensor = CheckedTensor(check, result, self._nodes_of(check, result), Judgment(excuse=result.doubt))
        tensor.custom = {prefix + name: None for name in self._options.metrics for prefix in ("", "own_")}
        if result.value is not None:
            self._judge(
                tensor, device, replayed.own.expectation(result.value), replayed.reference[result.value]
            )
        if tensor.own is None:
            tensor.nonfinite = compare(device, device).nonfinite if comparable(device, device) else None
        elif tensor.own.nonfinite or tensor.own.reference_nonfinite:
            self._find_first_nonfinite(tensor, replayed)
        return tensor

    def _judge(self, tensor: CheckedTensor, device: Any, own: Expectation, reference: Any) -> None:
        if comparable(device, reference):
            tensor.accumulated = compare(own.real(device), own.real(reference))
            self._add_custom(tensor, "", own.real(device), own.real(reference))
        tolerance = self._select(self._options.tolerance, tensor)
        tensor.has_tolerance = tolerance is not None
        tensor.judgment = judge(
            device, own, tolerance, tensor.accumulated if own.value is reference else None
        )
        if tensor.own is not None:
            tensor.max_steps = tensor.own.max_abs / own.grid.scale if own.grid else None
            reads_start = any(map(self._walk.is_start, tensor.check.leaves))
            tensor.informative = reads_start and device.dtype != torch.bool and _varies(device)
            self._add_custom(tensor, "own_", own.real(device), own.real(own.value))

    def _nodes_of(self, check: Check, result: Logged) -> list[Node]:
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

    def _judged_again(self, replayed: Replayed, tensor: CheckedTensor, again: Replay) -> Judgment:
        expected = again.expectation(tensor.result.value or "")
        return judge(replayed.devices[tensor.result], expected, self._select(self._options.tolerance, tensor))

    def _try_misreads(self, replayed: Replayed, failed: list[CheckedTensor]) -> None:
        for misread in misreads(self._walk, replayed.check):
            again = replayed.own.given(misread.values)
            for tensor in list(failed):
                judgment = self._judged_again(replayed, tensor, again)
                if judgment.error and not judgment.failed:
                    failed.remove(tensor)
                    if misread.excuse:
                        tensor.excuse(misread.excuse)
                    else:
                        tensor.judgment, tensor.misread = judgment, misread.fault
            if not failed:
                return

    def _try_program_constants(self, replayed: Replayed, tensors: list[CheckedTensor]) -> None:
        compared = self._constants.of(self._walk, replayed.check)
        differing = compared.differing
        # One wrong guess among them would spoil the replay, so each also gets its own.
        guesses = [differing, *({name: differing[name]} for name in differing if len(differing) > 1)]
        for guess in guesses[:_MAX_CONSTANT_GUESSES] if differing else ():
            again = replayed.own.given(guess)
            for tensor in (each for each in tensors if not each.stale):
                self._try_constants(replayed, tensor, guess, again)
        for tensor in (each for each in tensors if each.failed and not each.stale):
            sides = replayed.devices[tensor.result], replayed.own.values[tensor.result.value or ""]
            moved = moved_weight(self._walk, replayed, *sides)
            tensor.stale = (moved,) if moved and moved not in compared.equal else ()
            tensor.uncompared = (*compared.unknown, *differing)

    def _try_constants(
        self, replayed: Replayed, tensor: CheckedTensor, guess: Mapping[str, Any], again: Replay
    ) -> None:
        cone = self._walk.graph.cone([tensor.result.value], set(replayed.check.leaves).__contains__)
        read = tuple(name for name in guess if any(name in node.inputs for node in cone))
        device, other = replayed.devices[tensor.result], again.expectation(tensor.result.value or "")
        if not read or tensor.own is None or not comparable(device, other.value):
            return
        # Judging takes many replays, so a guess that fits worse than the record is dropped first.
        error = compare(other.real(device), other.real(other.value))
        if error.rel_l2 > max(tensor.own.rel_l2, again.floor.relative):
            return
        judgment = self._judged_again(replayed, tensor, again)
        if judgment.failed or judgment.error is None:
            return
        if tensor.failed:
            tensor.stale = read
            return
        # Within the allowance, or not used by these inputs, other values are still other values.
        changed = (
            name for name in read if compare(guess[name], self._walk.leaf(name)).rel_l2 > again.floor.relative
        )
        is_nearer = judgment.error.error_norm < _CLEARLY_NEARER * tensor.own.error_norm
        is_certain = tensor.result.backend == PORTABLE and len(cone) == 1
        if not tensor.has_tolerance and (is_nearer or is_certain):
            tensor.stale = tuple(changed)
            if tensor.stale and is_nearer:
                evidence = (remark("nearer_with_program_constants", error=judgment.error.rel_l2),)
                tensor.judgment = replace(tensor.judgment, failed=True, evidence=evidence)


def _name_swaps(replayed: Replayed, failed: list[CheckedTensor]) -> None:
    def holds(tensor: CheckedTensor, other: CheckedTensor) -> bool:
        device, own = replayed.devices[tensor.result], replayed.own.values[other.result.value or ""]
        limit = _SWAPPED * min(tensor.own.rel_l2 if tensor.own else 0.0, 1.0)
        return comparable(device, own) and compare(device, own).rel_l2 < limit

    for tensor in failed:
        if other := next((each for each in failed if holds(tensor, each) and holds(each, tensor)), None):
            swap = remark("swapped_outputs", output=tensor.result.output, other=other.result.output)
            tensor.judgment = replace(tensor.judgment, evidence=(swap,))


def _varies(tensor: torch.Tensor) -> bool:
    return tensor.numel() == 1 or (tensor.numel() > 1 and bool((tensor != tensor[(0,) * tensor.dim()]).any()))
