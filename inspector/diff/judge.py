"""Compares each logged tensor with its references, and asks whether rounding explains the difference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from inspector.diff.judgment import Judgment, comparable
from inspector.diff.nonfinite import KINDS, find_birth
from inspector.diff.options import Options, names_of, select
from inspector.diff.second_look import SecondLook, finding_of
from inspector.diff.walk import Replayed, Walk
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import Check, Logged
from inspector.numerics.allowance import Compared, Floor
from inspector.numerics.grids import grid_of
from inspector.numerics.metrics import Metrics, compare
from inspector.replay.evaluate import Missing


class Judge:
    def __init__(self, walk: Walk, options: Options) -> None:
        self._walk = walk
        self._options = options
        self._unborn = list(KINDS)

    def judge(self, replayed: Replayed, devices: dict[Logged, Any]) -> list[Judgment]:
        check = replayed.check
        judgments = [Judgment(check, result, self._nodes_of(check, result)) for result in check.results]
        suspect: dict[Judgment, Compared] = {}
        for judgment in judgments:
            compared = self._compare(judgment, replayed, devices[judgment.result])
            if compared is not None and not self._passes_at_once(judgment, compared, replayed.floor):
                suspect[judgment] = compared
        if suspect:
            SecondLook(self._walk).judge(replayed, suspect)
        return judgments

    def _nodes_of(self, check: Check, result: Logged) -> list[Node]:
        """All that the instruction computes on the way to the tensor."""
        graph = self._walk.graph
        if result.value is None or len(check.members) == 1:
            return sorted(check.members, key=graph.order.__getitem__)
        upstream = graph.cone([result.value], set(check.leaves).__contains__)
        if check.is_program_output:
            placed = any(node in self._walk.paired.placement.position_of for node in upstream)
            return upstream if placed else []
        producer = graph.producers.get(result.value)
        return [node for node in upstream if node in check.members] or ([producer] if producer else [])

    def _compare(self, judgment: Judgment, replayed: Replayed, device: Any) -> Compared | None:
        value = judgment.result.value
        judgment.custom = {prefix + name: None for name in self._options.metrics for prefix in ("", "own_")}
        if isinstance(device, torch.Tensor) and not comparable(device, replayed.own.get(value or "")):
            judgment.nonfinite = compare(device, device).nonfinite
        if value is None or isinstance(device, Missing):
            judgment.excuse = judgment.result.doubt if value is None else device.reason
            return None
        grid = grid_of(self._walk.graph, value)
        real = grid.real if grid else lambda tensor: tensor
        own, reference = replayed.own[value], replayed.reference[value]
        if comparable(device, reference):
            judgment.accumulated = compare(real(device), real(reference))
            self._add_custom(judgment, "", real(device), real(reference))
        if not comparable(device, own):
            if isinstance(own, Missing):
                judgment.excuse, judgment.unknowable = own.reason, own.unknowable
            else:
                shape = list(getattr(own, "shape", ()))
                judgment.excuse = (
                    f"the device's tensor has the shape {list(device.shape)}, and the replay's {shape}"
                )
                judgment.failed = True
            return None
        compared = Compared(real(device), real(own), grid)
        error = (
            judgment.accumulated
            if own is reference and judgment.accumulated
            else compare(compared.device, compared.reference)
        )
        judgment.own = error
        judgment.max_steps = error.max_abs / grid.scale if grid else None
        reads_start = self._walk.reads_start(judgment.check)
        judgment.informative = reads_start and device.dtype != torch.bool and _varies(device)
        self._add_custom(judgment, "own_", compared.device, compared.reference)
        if error.nonfinite or error.reference_nonfinite:
            self._find_births(judgment, device, own)
        return compared

    def _find_births(self, judgment: Judgment, device: torch.Tensor, own: torch.Tensor) -> None:
        disagree = judgment.own is not None and judgment.own.mismatched
        for kind in KINDS if disagree else list(self._unborn):
            if birth := find_birth(self._walk, judgment.check, kind, device, own):
                judgment.births.append(birth)
                self._unborn = [other for other in self._unborn if other != kind]

    def _names(self, judgment: Judgment) -> Sequence[str]:
        return names_of(self._walk.paired.method, judgment.nodes, judgment.result.backend)

    def _add_custom(
        self, judgment: Judgment, prefix: str, device: torch.Tensor, reference: torch.Tensor
    ) -> None:
        for name, setting in self._options.metrics.items():
            if function := select(setting, self._names(judgment)):
                # The replay still needs these tensors, whatever the user's function does to its own.
                judgment.custom[prefix + name] = float(function(device.clone(), reference.clone()))

    def _passes_at_once(self, judgment: Judgment, compared: Compared, floor: Floor) -> bool:
        """Judges by the user's tolerance, or by the floor. False where only a measurement can tell."""
        error = judgment.own or Metrics()
        setting = self._options.tolerance
        tolerance = None if setting is None else select(setting, self._names(judgment))
        if tolerance is None:
            judgment.allowance = floor.relative
            return floor.allowance(error).admits(error)
        judgment.has_tolerance = True
        if callable(tolerance):
            judgment.failed = not tolerance(compared.device.clone(), compared.reference.clone())
        else:
            judgment.allowance, judgment.failed = float(tolerance), error.rel_l2 > tolerance
        if judgment.failed:
            judgment.finding = finding_of(judgment, compared)
        return True


def _varies(tensor: torch.Tensor) -> bool:
    return tensor.numel() == 1 or (tensor.numel() > 1 and bool((tensor != tensor[(0,) * tensor.dim()]).any()))
