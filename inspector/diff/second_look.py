"""A second look at tensors that are past the floor: measures the allowance, and explains a failure."""

from __future__ import annotations

import torch

from inspector.diff.judgment import Judgment, comparable
from inspector.diff.options import PRECISIONS
from inspector.diff.walk import Replayed, Walk, is_same
from inspector.mapping.method import PORTABLE
from inspector.mapping.pairing.checks import Check
from inspector.numerics.allowance import Allowance, Compared, Floor, measure
from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.metrics import Metrics, compare

# Below this share of float16's epsilon, an error is too small to come from float16.
_LEAST_HALF_ERROR = 0.03


class SecondLook:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk

    def judge(self, replayed: Replayed, suspect: dict[Judgment, Compared]) -> None:
        allowances = self._allowances(replayed.check, replayed.floor, suspect)
        for judgment, compared in suspect.items():
            error = judgment.own or Metrics()
            share = error.relative(allowances[judgment].norm)
            # The room for flushed subnormals is not worth showing.
            judgment.allowance = None if not error.reference_energy else share if share > 1e-20 else 0.0
            judgment.failed = not allowances[judgment].admits(error)
            if judgment.failed:
                judgment.finding = (
                    _swap(judgment, compared, replayed)
                    or finding_of(judgment, compared)
                    or _peak_alone(error, allowances[judgment])
                )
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
            if comparable(compared.device, other) and allowances[judgment].admits(
                compare(compared.device, compared.grid.real(other) if compared.grid else other)
            ):
                judgment.excuse = (
                    f"the partition is right for the inputs that it logged, but {', '.join(changed)} "
                    "differs from what its producer logged: memory was overwritten in between, or the "
                    "delegate was given another tensor"
                )

    def _try_half(self, replayed: Replayed, failed: dict[Judgment, Compared]) -> None:
        half = PRECISIONS["float16"]
        candidates = {
            judgment: compared
            for judgment, compared in failed.items()
            if judgment.own is not None
            and judgment.finding is None
            and judgment.own.looks_like_noise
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


def _swap(judgment: Judgment, compared: Compared, replayed: Replayed) -> str | None:
    limit = 1e-3 * min(judgment.own.rel_l2, 1.0) if judgment.own else 0.0
    for value, other in replayed.check.paired.items():
        own = replayed.own[value]
        if comparable(compared.device, own) and compare(compared.device, own).rel_l2 < limit:
            return (
                f"Output {judgment.result.output} holds the values of output {other.output}: the two "
                "are swapped."
            )
    return None


def _peak_alone(error: Metrics, allowance: Allowance) -> str | None:
    """Without this, the row would show an error under its allowance, and no reason for the blame."""
    if error.error_norm > allowance.norm:
        return None
    return (
        f"The error is small as a whole, but an element is off by {error.largest_error:.1e}, where "
        f"rounding explains {allowance.peak:.1e}."
    )


def finding_of(judgment: Judgment, compared: Compared) -> str | None:
    error = judgment.own
    if error is None or not error.mismatched:
        return describe_fault(compared.device, compared.reference)
    sides = [f"It makes {birth.kind} {birth.side}, from {birth.inputs}." for birth in judgment.births]
    counts = (
        f"{error.nonfinite} elements are NaN or infinite on the device, and {error.reference_nonfinite} in "
        "the reference."
    )
    return " ".join([*sides, counts])
