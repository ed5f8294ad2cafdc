"""Whether two builds return the same, up to rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from inspector.backends.scales import scales_in
from inspector.comparison.builds import Build
from inspector.comparison.statuses import CHANGED, SAME, UNKNOWN
from inspector.diff.unplaced import judged_as_any, possible_numerics
from inspector.findings import Finding, doubt, fault, remark
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.program import PlannedTensor
from inspector.ir.graph import Ref
from inspector.numerics.elements import PEAK_FACTOR, differences, magnitudes
from inspector.numerics.judgment import BLUNT, Expectation
from inspector.numerics.metrics import compare
from inspector.numerics.outputs import agree, aligned, distance
from inspector.numerics.replay import replay_of
from inspector.numerics.rounding import EPS
from inspector.replay.evaluate import Evaluator, weight_lookup

# Without a replay, a difference in float32 is taken for more than rounding from this relative error on.
_BEYOND_FLOAT32_ROUNDING = 1e-3
# An element near zero is held to this many times the median magnitude, since its terms may cancel.
_SMALLEST_SCALE = 10
_AGREEING_ERROR = 64 * EPS
_GRAVITY = (SAME, UNKNOWN, CHANGED)


@dataclass(frozen=True)
class OutputChange:
    status: str
    # Of the worst output, as relative L2. `None` where the outputs cannot be compared.
    error: float | None
    finding: Finding | None = None


@dataclass(frozen=True)
class OutputJudge:
    new: Build
    old: Build
    method: str
    # The relative error to accept, beyond rounding.
    max_error: float | None = None
    # True where a layer is known to compute something else, so that no doubt about rounding is left.
    is_edited: bool = False

    def worst(
        self, results: Sequence[tuple[CapturedRun | None, Sequence[Any], Sequence[Any]]]
    ) -> OutputChange:
        """Each result has the run where its inputs are known, the new outputs and the old outputs."""
        found = [each for number, result in enumerate(results) for each in self._of_run(number, *result)]
        if not found:
            return OutputChange(UNKNOWN, None, doubt("no_outputs", method=self.method))
        return max(found, key=lambda each: (_GRAVITY.index(each.status), each.error or 0))

    def _of_run(
        self, number: int, run: CapturedRun | None, new: Sequence[Any], old: Sequence[Any]
    ) -> list[OutputChange]:
        new, old = self._own(self.new, new), self._own(self.old, old)
        if new and all(isinstance(each, str | None) for each in (*new, *old)) and list(new) == list(old):
            return [OutputChange(SAME, 0.0)]
        pairs = aligned(new, old)
        if pairs is None or any(ours.dtype != theirs.dtype for ours, theirs in pairs):
            shown = [tuple(map(_described, side)) for side in (old, new)]
            found = fault(
                "outputs_of_other_form", None, method=self.method, old=shown[0], new=shown[1], where=()
            )
            return [OutputChange(CHANGED, None, found)]
        return [self._of_output(number, run, at, *pair) for at, pair in enumerate(pairs)]

    def _own(self, build: Build, outputs: Sequence[Any]) -> Sequence[Any]:
        """Without the values that `capture(inside=True)` made the program return as well."""
        known = build.methods.get(self.method)
        return outputs[: len(outputs) - len(known.program.exposed)] if known else outputs

    def _of_output(
        self, number: int, run: CapturedRun | None, position: int, new: Tensor, old: Tensor
    ) -> OutputChange:
        error = distance([new], [old]) or 0.0
        is_near = agree([new], [old]) and (error <= _AGREEING_ERROR or not _is_masked(new, old))
        if is_near or (self.max_error is not None and is_within(new, old, self.max_error)):
            return OutputChange(SAME, error)
        status = (run and self._by_replay(run, position, new, old)) or self._by_size(new, old)
        if status == SAME:
            return OutputChange(SAME, error)
        where = remark("output_of_run", position=position, method=self.method, run=number)
        if status == UNKNOWN and self.max_error is None:
            return OutputChange(
                UNKNOWN, error, doubt("outputs_may_differ", output=where, error=error, where=())
            )
        if math.isinf(error):
            return OutputChange(CHANGED, error, fault("outputs_nonfinite", None, output=where, where=()))
        if self.max_error is not None and error <= self.max_error:
            return OutputChange(CHANGED, error, fault("some_elements_changed", None, output=where, where=()))
        return OutputChange(
            CHANGED, error, fault("outputs_changed", None, output=where, error=error, where=())
        )

    def _by_replay(self, run: CapturedRun, position: int, new: Tensor, old: Tensor) -> str | None:
        """Holds both builds to the old graph, each with its own backends' rounding. `None` if that fails."""
        if self.method not in self.old.methods or self.method not in {*self.new.plans} & {*self.old.plans}:
            return None
        program = self.old.methods[self.method].program
        outputs = [each for each in program.user_outputs if each is not None]
        # A buffer that runs change has another value than the record's.
        if program.mutations or position >= len(outputs) or not isinstance(outputs[position], Ref):
            return None
        name, weight = outputs[position].name, weight_lookup(program)
        given = dict(zip((each.name for each in program.user_inputs), run.inputs, strict=False))
        replay = replay_of(
            program.graph,
            name,
            given.__contains__,
            lambda v: given[v] if v in given else weight(v),
            Evaluator(),
        )
        if not replay.nodes:
            return None

        def adjust(expected: Expectation) -> Expectation:
            # The quick test is blunt beside a mask. Without a floor, each element's rounding is measured.
            return replace(expected, floor=0.0) if _is_masked(new, old) else expected

        judgments = []
        for build, output in ((self.new, new), (self.old, old)):
            numerics = possible_numerics([build.plans[self.method]])
            judgments.append(
                judged_as_any(name, output, list(map(replay.throughout, numerics)), None, adjust)[0]
            )
        if any(each.excuse for each in judgments) or all(each.failed for each in judgments):
            return None
        if any(each.failed for each in judgments):
            return CHANGED
        return None if any(each.is_blunt for each in judgments) else SAME

    def _by_size(self, new: Tensor, old: Tensor) -> str:
        is_coarse = all(map(self._rounds_coarsely, (self.new, self.old)))
        limit = BLUNT if is_coarse else _BEYOND_FLOAT32_ROUNDING
        return UNKNOWN if not self.is_edited and is_within(new, old, limit) else CHANGED

    def _rounds_coarsely(self, build: Build) -> bool:
        """Whether the build is quantized or computes in 16 bits, as far as its program shows."""
        if (plan := build.plans.get(self.method)) is None:
            return True
        scales = scales_in(plan, build.data)
        dtypes = {each.dtype for each in plan.values if isinstance(each, PlannedTensor)}
        return bool(
            scales.fixed or scales.has_dynamic or scales.has_unknown or dtypes & {"float16", "bfloat16"}
        )


def is_within(new: Tensor, old: Tensor, limit: float) -> bool:
    """As a whole, and in each element: a few huge elements must not hide a change in all the others."""
    if not (old.is_floating_point() or old.is_complex()):
        return compare(new, old).is_exact
    if (distance([new], [old]) or 0.0) > limit:
        return False
    sizes = magnitudes(old)
    typical = float(sizes[sizes > 0].median()) if sizes.any() else 1.0
    allowed = PEAK_FACTOR * limit * sizes.clamp(min=_SMALLEST_SCALE * typical)
    return bool((differences(new, old) <= allowed).all())


def _is_masked(new: Tensor, old: Tensor) -> bool:
    """Whether leaving out masks such as -1e9, as `distance` does, makes the error much larger."""
    return (distance([new], [old]) or 0.0) > 2 * compare(new, old).rel_l2


def _described(output: Any) -> str:
    if not isinstance(output, torch.Tensor):
        return type(output).__name__
    return f"{str(output.dtype).removeprefix('torch.')}{list(output.shape)}"
