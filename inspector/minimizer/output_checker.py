"""Judges what a subgraph returned."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from inspector.backends.record import Numerics
from inspector.diff.unplaced import judged_as_any, possible_numerics
from inspector.findings import Finding, remark
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.ir.graph import Node, TensorMeta
from inspector.minimizer.dissection import Dissection
from inspector.numerics.grids import grid_of
from inspector.numerics.judgment import Expectation, Judgment
from inspector.numerics.metrics import Metrics
from inspector.numerics.replay import replay_of
from inspector.numerics.tolerance import Tolerance
from inspector.replay.tensors import dtype_name


@dataclass(frozen=True)
class CheckedOutput:
    value: str
    # These lead to the value from the nearest known ones.
    nodes: Collection[Node]
    judgment: Judgment
    # What one unit of the tensor stands for.
    scale: float = 1.0

    @property
    def failed(self) -> bool:
        return self.judgment.failed and not self.judgment.excuse

    @property
    def allowance(self) -> float | None:
        return self.judgment.allowance

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.judgment.excuse,) if self.judgment.excuse else self.judgment.evidence

    @property
    def rel_l2(self) -> float | None:
        return self.judgment.error.rel_l2 if self.judgment.error and not self.judgment.excuse else None


@dataclass(frozen=True)
class OutputChecker:
    dissection: Dissection
    tolerance: Tolerance | None
    precision: str | None
    # Those of the lowered program's backends. A value is right if it is right for any of them.
    backends: tuple[Numerics, ...] = (Numerics(),)

    def for_program(self, content: bytes) -> OutputChecker:
        plans = read_program(open_source(content)).methods.values()
        return replace(self, backends=tuple(possible_numerics(plans, self.precision)))

    def own_errors(self, device: Mapping[str, Any], inputs: Collection[str]) -> list[CheckedOutput]:
        """Each value against a replay from the device's values before it, so that none inherits an error."""
        values = self.dissection.values
        usable = {name: each for name, each in device.items() if _described(each) == _described(values[name])}
        known = {name: values[name] for name in inputs} | usable
        return [self.one(name, each, known) for name, each in device.items()]

    def one(self, value: str, device: Any, known: Mapping[str, Any], reference: Any = None) -> CheckedOutput:
        """`reference` stands in for the replayed value."""
        graph, values, evaluator = self.dissection.graph, self.dissection.values, self.dissection.evaluator
        plain = replay_of(graph, value, known.__contains__, {**values, **known}.get, evaluator)
        if _described(device) != _described(values[value]):
            other = remark("other_result_type", actual=_described(device), expected=_described(values[value]))
            return CheckedOutput(value, plain.nodes, Judgment(True, Metrics(mismatched=1), evidence=(other,)))

        def adjust(expected: Expectation) -> Expectation:
            return expected if reference is None else replace(expected, value=reference)

        replays = [plain.throughout(each) for each in self.backends]
        judgment, _ = judged_as_any(value, device, replays, self.tolerance, adjust)
        # With a precision, the user has chosen the wide allowance.
        judgment = replace(judgment, is_blunt=judgment.is_blunt and self.precision is None)
        grid = grid_of(graph, value)
        return CheckedOutput(
            value, plain.nodes, judgment, grid.scale if grid and not device.is_floating_point() else 1.0
        )


def _described(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return f"a {type(value).__name__}"
    return str(TensorMeta(dtype_name(value), tuple(value.shape)))
