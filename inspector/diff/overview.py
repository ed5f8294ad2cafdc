"""The first lines of a diff: how far the outputs are off, where that arose, and what was covered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from inspector.findings import MATCH, Cause, Finding, Severity, remark, routine, verdict_of

MODULE, FLOAT = "module", "float"
# Culprits that move the outputs by less than this share of their error are not the main reason for it.
_MOST = 0.5


@dataclass
class Overview:
    # The stages before the device that every run was held to, in order.
    stages: list[str] = field(default_factory=list)
    # The worst relative error of the device's outputs: against the first of those stages, and the last.
    error: float | None = None
    device_error: float | None = None

    def add(self, stages: Sequence[str], error: float | None, device_error: float | None) -> None:
        unique = list(dict.fromkeys(stages))
        if not self.stages or len(unique) < len(self.stages):
            self.stages = unique
        self.error, self.device_error = _larger(self.error, error), _larger(self.device_error, device_error)

    def lines(
        self,
        findings: Sequence[Finding],
        sensitivity: float | None,
        impacts: Sequence[float | None],
        *,
        is_whole_chain: bool,
    ) -> Iterator[Finding]:
        """`impacts` are those of the culprits."""
        if verdict_of(findings) == MATCH and sensitivity is not None:
            yield remark("sensitivity" if sensitivity else "sensitivity_exact", sensitivity=sensitivity)
        if not self.stages:
            return
        first = (
            remark("the_module") if self.stages[0] == MODULE else remark("the_graph", stage=self.stages[0])
        )
        if self.error == 0:
            yield remark("outputs_equal", first=first)
        elif self.error is not None:
            yield remark(
                "output_distance", error=self.error, first=first, origin=(self._origin(findings, impacts),)
            )
        checked = " → ".join([*self.stages, "device"])
        if not is_whole_chain:
            yield remark("covered_device_alone", chain=checked)
        else:
            yield routine(
                "covered" if self.stages[0] == MODULE else "covered_in_part", chain=checked, first=first
            )
        # A match with a warning has already named what to look at.
        if all(each.severity > Severity.WARNING for each in findings):
            yield routine("if_still_wrong" if self.stages[0] == MODULE else "if_still_wrong_capture")

    def _origin(self, findings: Sequence[Finding], impacts: Sequence[float | None]) -> Finding:
        faults = [each for each in findings if each.severity is Severity.FAULT]
        only_culprits = all(each.cause in (Cause.OPERATOR, Cause.CONSTANT) for each in faults)
        if impacts and only_culprits and None not in impacts:
            explained = sum(each or 0.0 for each in impacts)
            if explained < _MOST * (self.error or 0.0):
                rest = remark("rest_is_quantizing" if FLOAT in self.stages else "rest_is_unknown")
                return remark("culprits_explain_little", impact=explained, rest=rest)
        steps = [
            remark("in_step", step=each.get("step", "export"))
            for each in faults
            if each.cause is Cause.EXPORT
        ]
        if len(steps) < len(faults):
            steps.append(remark("on_the_device"))
        if steps:
            return remark("arose_in", steps=tuple(dict.fromkeys(steps)))
        if verdict_of(findings) != MATCH:
            return remark("arose_unknown")
        if FLOAT in self.stages and self.device_error is not None:
            return remark("arose_in_quantizing", device_error=self.device_error)
        return remark("arose_in_rounding")


def _larger(first: float | None, second: float | None) -> float | None:
    return max((each for each in (first, second) if each is not None), default=None)
