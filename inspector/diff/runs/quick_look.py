"""For a quick look, chooses which runs get every tensor checked, and which only their outputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from inspector.diff.run_checker import CheckedRun
from inspector.findings import Finding, remark
from inspector.numerics.outputs import distance

_ALWAYS_FULL = 2
# Outputs stand out when they are this many times as far off as those of any fully checked run.
_STANDS_OUT, _NEVER_STANDS_OUT = 3.0, 1e-5


@dataclass
class Sampling:
    """The first runs, and the first of each method and input shape, set the standard for the others."""

    full: list[int] = field(default_factory=list)
    outputs_only: list[int] = field(default_factory=list)
    _kinds: set[Hashable] = field(default_factory=set)
    _worst: float = 0.0

    @property
    def limit(self) -> float:
        return max(_STANDS_OUT * self._worst, _NEVER_STANDS_OUT)

    def needs_full_check(self, run: CheckedRun) -> bool:
        return (
            len(self.full) < _ALWAYS_FULL or _kind(run) not in self._kinds or run.paired.failed_at is not None
        )

    def stands_out(self, skimmed: CheckedRun) -> bool:
        error = distance(skimmed.device_outputs, skimmed.reference_outputs)
        return error is None or error > self.limit or not skimmed.tensors

    def add(self, run: CheckedRun) -> None:
        (self.outputs_only if run.is_skimmed else self.full).append(run.number)
        if not run.is_skimmed:
            self._kinds.add(_kind(run))
            self._worst = max(self._worst, distance(run.device_outputs, run.reference_outputs) or 0.0)

    def findings(self) -> Iterator[Finding]:
        if self.outputs_only:
            yield remark("sampled_runs", full=_spans(self.full), count=len(self.outputs_only))
        else:
            yield remark("quick_look")


def _kind(run: CheckedRun) -> Hashable:
    inputs = (run.start.own[each.name] for each in run.paired.program.user_inputs)
    return run.paired.method, tuple(getattr(each, "shape", None) for each in inputs)


def _spans(numbers: Sequence[int]) -> str:
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(str(a) if a == b else f"{a}–{b}" for a, b in zip(starts, ends, strict=True))
