"""Compares each logged tensor with its references, and asks whether rounding explains the difference."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from inspector.diagnosis.allowance import Allowance, Compared, Floor, measure
from inspector.diagnosis.metrics import Metrics, compare
from inspector.diagnosis.nonfinite import KINDS, Birth, find_birth
from inspector.diagnosis.options import PRECISIONS, Options, names_of, select
from inspector.diagnosis.patterns import describe_fault
from inspector.diagnosis.quantized import grid_of
from inspector.diagnosis.walk import Replayed, Walk, is_same
from inspector.formats.exported import Node
from inspector.graph.method import PORTABLE
from inspector.pairing.checks import Check, Logged
from inspector.replay.evaluate import Missing

# A rival takes a value's place only when it is this much nearer, so that a fault alone moves nothing.
_CLEARLY_NEARER = 0.1
# Below this share of float16's epsilon, an error is too small to come from float16.
_LEAST_HALF_ERROR = 0.03


@dataclass(eq=False)
class Judgment:
    """`excuse` says why a tensor was not judged, or why its failure proves nothing."""

    check: Check
    result: Logged
    nodes: list[Node]
    own: Metrics | None = None
    accumulated: Metrics | None = None
    allowance: float | None = None
    max_steps: float | None = None
    # Counted here only where there is no reference.
    nonfinite: int | None = None
    failed: bool = False
    excuse: str | None = None
    # True where no replay could have known the value, which leaves the verdict as it is.
    unknowable: bool = False
    # False where agreement says little about the inputs: masks, and tensors of one value.
    informative: bool = True
    fits_half: bool = False
    has_tolerance: bool = False
    finding: str | None = None
    births: list[Birth] = field(default_factory=list)
    custom: dict[str, float | None] = field(default_factory=dict)


def replay_checks(
    walk: Walk, options: Options, checks: Iterable[Check]
) -> Iterator[tuple[Replayed, dict[Logged, Any]]]:
    """Each check's references and device tensors. The walk stands at that check until the next is asked for."""
    for check in checks:
        replayed = walk.advance(check, options.declared_epsilon(check.results[0].backend))
        for value, result in check.paired.items():
            if result.rivals:
                _assign_by_value(walk, result, replayed.own[value])
        devices = {result: walk.device_tensor(result.tensor) for result in check.results}
        for value, result in check.paired.items():
            walk.settle_ties(replayed, value, devices[result])
        yield replayed, devices
        walk.finish(replayed, {value: devices[result] for value, result in check.paired.items()})


def _assign_by_value(walk: Walk, result: Logged, own: Any) -> None:
    def distance(rival: Logged) -> float:
        device = walk.device_tensor(rival.tensor)
        return compare(device, own).rel_l2 if _comparable(device, own) else math.inf

    later = result.rivals[result.rivals.index(result) + 1 :]
    current = distance(result)
    if later and current > 1e-5:
        nearest = min(later, key=distance)
        if distance(nearest) < _CLEARLY_NEARER * min(current, 1.0):
            result.trade_places(nearest)


def _comparable(device: Any, reference: Any) -> bool:
    return (
        isinstance(device, torch.Tensor)
        and isinstance(reference, torch.Tensor)
        and device.shape == reference.shape
    )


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
            self._measure(replayed, suspect)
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
        if isinstance(device, torch.Tensor) and not _comparable(device, replayed.own.get(value or "")):
            judgment.nonfinite = compare(device, device).nonfinite
        if value is None or isinstance(device, Missing):
            judgment.excuse = judgment.result.doubt if value is None else device.reason
            return None
        grid = grid_of(self._walk.graph, value)
        real = grid.real if grid else lambda tensor: tensor
        own, reference = replayed.own[value], replayed.reference[value]
        if _comparable(device, reference):
            judgment.accumulated = compare(real(device), real(reference))
            self._add_custom(judgment, "", real(device), real(reference))
        if not _comparable(device, own):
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
        tolerance = self._options.tolerance
        tolerance = None if tolerance is None else select(tolerance, self._names(judgment))
        if tolerance is None:
            judgment.allowance = floor.relative
            return floor.allowance(error).admits(error)
        judgment.has_tolerance = True
        if callable(tolerance):
            judgment.failed = not tolerance(compared.device.clone(), compared.reference.clone())
        else:
            judgment.allowance, judgment.failed = float(tolerance), error.rel_l2 > tolerance
        if judgment.failed:
            judgment.finding = _finding(judgment, compared)
        return True

    def _measure(self, replayed: Replayed, suspect: dict[Judgment, Compared]) -> None:
        allowances = self._allowances(replayed.check, replayed.floor, suspect)
        for judgment, compared in suspect.items():
            error = judgment.own or Metrics()
            share = error.relative(allowances[judgment].norm)
            # The room for flushed subnormals is not worth showing.
            judgment.allowance = None if not error.reference_energy else share if share > 1e-20 else 0.0
            judgment.failed = not allowances[judgment].admits(error)
            if judgment.failed:
                judgment.finding = _swap(judgment, compared, replayed) or _finding(judgment, compared)
        failed = {judgment: compared for judgment, compared in suspect.items() if judgment.failed}
        if failed:
            self._excuse_changed_inputs(replayed, failed, allowances)
            self._try_half(replayed, failed)

    def _allowances(
        self, check: Check, floor: Floor, suspect: dict[Judgment, Compared]
    ) -> dict[Judgment, Allowance]:
        targets = {judgment.result.value or "": compared for judgment, compared in suspect.items()}
        in_delegate = check.results[0].backend != PORTABLE
        measured = measure(
            lambda each: self._walk.replay_own(check, each), targets, floor, in_delegate=in_delegate
        )
        return {
            j: floor.allowance(j.own or Metrics()).widened(measured[j.result.value or ""]) for j in suspect
        }

    def _excuse_changed_inputs(
        self, replayed: Replayed, failed: dict[Judgment, Compared], allowances: dict[Judgment, Allowance]
    ) -> None:
        """A partition is held to its logged inputs, which can differ from what their producers logged."""
        walk, check = self._walk, replayed.check
        logged = {
            v: walk.device_tensor(tensor)
            for v, tensor in check.inputs
            if v in check.leaves and v in walk.graph.producers
        }
        changed = {
            v: t for v, t in logged.items() if isinstance(t, torch.Tensor) and not is_same(t, walk.leaf(v))
        }
        again = walk.replay_own(check, instead=changed) if changed else {}
        for judgment, compared in failed.items() if changed else ():
            other = again[judgment.result.value or ""]
            if _comparable(compared.device, other) and allowances[judgment].admits(
                compare(compared.device, compared.grid.real(other) if compared.grid else other)
            ):
                judgment.excuse = (
                    f"the partition is right for the inputs that it logged, but {', '.join(changed)} differs from what "
                    "its producer logged: memory was overwritten in between, or the delegate was given another tensor"
                )

    def _try_half(self, replayed: Replayed, failed: dict[Judgment, Compared]) -> None:
        half = PRECISIONS["float16"]
        candidates = {
            judgment: compared
            for judgment, compared in failed.items()
            if judgment.own is not None
            and judgment.finding is None
            and _LEAST_HALF_ERROR * half < judgment.own.rel_l2 < 100 * half
            and compared.device.dtype == torch.float32
            and (
                judgment.result.backend != PORTABLE
                or torch.equal(compared.device.half().float(), compared.device)
            )
        }
        if candidates and not replayed.floor.declared:
            floor = Floor(half)
            self._walk.replay_own(replayed.check, floor)
            unsure = {
                j: c for j, c in candidates.items() if j.own and not floor.allowance(j.own).admits(j.own)
            }
            measured = self._allowances(replayed.check, floor, unsure) if unsure else {}
            for judgment in candidates:
                judgment.fits_half = judgment not in measured or measured[judgment].admits(
                    judgment.own or Metrics()
                )


def _varies(tensor: torch.Tensor) -> bool:
    return tensor.numel() == 1 or (tensor.numel() > 1 and bool((tensor != tensor[(0,) * tensor.dim()]).any()))


def _swap(judgment: Judgment, compared: Compared, replayed: Replayed) -> str | None:
    limit = 1e-3 * min(judgment.own.rel_l2, 1.0) if judgment.own else 0.0
    for value, other in replayed.check.paired.items():
        own = replayed.own[value]
        if _comparable(compared.device, own) and compare(compared.device, own).rel_l2 < limit:
            return f"Output {judgment.result.output} holds the values of output {other.output}: the two are swapped."
    return None


def _finding(judgment: Judgment, compared: Compared) -> str | None:
    error = judgment.own
    if error is None or not error.mismatched:
        return describe_fault(compared.device, compared.reference)
    sides = [f"It makes {birth.kind} {birth.side}, from {birth.inputs}." for birth in judgment.births]
    counts = f"{error.nonfinite} elements are NaN or infinite on the device, and {error.reference_nonfinite} in the reference."
    return " ".join([*sides, counts])
