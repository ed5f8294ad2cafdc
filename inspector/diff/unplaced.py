"""Judges a program's output where no dump says which backend ran which node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.backends.record import Kernel, Numerics
from inspector.diff.causes.confirm import Observation, confirm
from inspector.diff.causes.kernel_variants import kernel_variants
from inspector.diff.options import Options
from inspector.formats.program import Plan
from inspector.ir.graph import Graph, Node
from inspector.numerics.judgment import Expectation, Judgment, judge
from inspector.numerics.replay import Replay
from inspector.numerics.tolerance import Tolerance
from inspector.replay.kernels import BackendKernel


def possible_numerics(plans: Iterable[Plan], precision: str | None = None) -> list[Numerics]:
    """Those of each backend in the program. A value is right if it is right for any of them."""
    specs = {
        each.name if each.kind == "delegate" else PORTABLE: each.compile_specs
        for plan in plans
        for each in plan.instructions
    }
    options = Options(precision=precision)
    found = [options.numerics_of(backend_of(name), each) for name, each in specs.items()]
    # Where backends share the nodes, neither one's exact arithmetic is that of the whole.
    mixed = [_inexact(each) for each in found if each.fixed_point and len(found) > 1]
    return [*found, *mixed] or [Numerics()]


def judged_as_any(
    value: str,
    device: Any,
    replays: Sequence[Replay],
    tolerance: Tolerance | None = None,
    adjust: Callable[[Expectation], Expectation] = lambda expected: expected,
) -> tuple[Judgment, Replay]:
    """The first judgment that passes sharply, or else the best one."""
    attempts = []
    for replay in replays:
        judgment = judge(device, adjust(replay.expectation(value)), tolerance)
        for hypothesis in kernel_variants(replay) if judgment.failed and judgment.error else ():
            if (found := confirm(hypothesis, [Observation(value, device, replay, tolerance)])).is_confirmed:
                judgment = found.judgments[0]
                break
        attempts.append((judgment, replay))
        if not (judgment.failed or judgment.is_blunt or judgment.excuse):
            break
    return min(attempts, key=lambda each: _rank(each[0]))


def _rank(judgment: Judgment) -> tuple[bool, bool, float]:
    return (
        judgment.failed and not judgment.excuse,
        judgment.is_blunt,
        judgment.error.rel_l2 if judgment.error else 0.0,
    )


def _inexact(numerics: Numerics) -> Numerics:
    def kernel_for(graph: Graph, node: Node) -> Kernel | None:
        kernel = numerics.kernel_for(graph, node)
        return None if isinstance(kernel, BackendKernel) and kernel.substitute else kernel

    return replace(numerics, kernel_for=kernel_for)
