"""Judges what a subgraph returned, by the same allowance as the diff."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff.options import Tolerance
from inspector.ir.graph import Node, TensorMeta
from inspector.lab.minimizer.dissection import Dissection
from inspector.numerics.allowance import Allowance, Compared, Floor, measure
from inspector.numerics.fault_forms import describe_fault
from inspector.numerics.grids import grid_of
from inspector.numerics.metrics import compare
from inspector.numerics.ties import is_equally_right, picks_positions
from inspector.replay.evaluate import Interceptor, Missing
from inspector.replay.tensors import dtype_name


@dataclass(frozen=True)
class Judged:
    """`nodes` lead to the value from the nearest known ones. `limits` are in the tensor's own units."""

    value: str
    nodes: list[Node]
    failed: bool
    rel_l2: float | None = None
    allowance: float | None = None
    limits: Allowance | None = None
    # The form of the fault, or why a value that has no error was not judged.
    finding: str | None = None


@dataclass(frozen=True)
class Judge:
    dissection: Dissection
    tolerance: Tolerance | None
    declared_epsilon: float
    in_delegate: bool

    def own_errors(self, device: Mapping[str, Any], inputs: Collection[str]) -> list[Judged]:
        """Each value against a replay from the device's values before it, so that none inherits an error."""
        values = self.dissection.values
        usable = {name: each for name, each in device.items() if _described(each) == _described(values[name])}
        known = {name: values[name] for name in inputs} | usable
        return [self.one(name, each, known) for name, each in device.items()]

    def one(self, value: str, device: Any, known: Mapping[str, Any], reference: Any = None) -> Judged:
        graph, values = self.dissection.graph, self.dissection.values
        nodes = graph.cone([value], lambda name: name != value and name in known)
        if _described(device) != _described(values[value]):
            mismatch = f"The device returns {_described(device)} for {_described(values[value])}."
            return Judged(value, nodes, True, math.inf, finding=mismatch)
        producer = graph.producers.get(value)
        picked = producer.inputs[:1] if producer and picks_positions(producer) else ()

        def replay(intercept: Interceptor) -> dict[str, Any]:
            return self.dissection.evaluator.nodes(
                nodes,
                lambda name: known.get(name, values[name]),
                [value, *picked],
                intercept,
                set(known) - {value},
            )

        floor = Floor(self.declared_epsilon)
        replayed = replay(floor)
        own = replayed[value] if reference is None else reference
        if isinstance(replayed[value], Missing):
            return Judged(value, nodes, False, finding=replayed[value].reason)
        if producer and picked:
            position = producer.outputs.index(value)
            if is_equally_right(producer, position, replayed[picked[0]], device, own, 6 * floor.relative):
                own = device
        grid = grid_of(graph, value)
        pair = Compared(grid.real(device), grid.real(own), grid) if grid else Compared(device, own, None)
        error = compare(pair.device, pair.reference)
        allowance = None
        if callable(self.tolerance):
            failed = not self.tolerance(pair.device.clone(), pair.reference.clone())
        elif self.tolerance is not None:
            allowance = Allowance(self.tolerance * error.reference_norm, math.inf)
            failed = error.rel_l2 > self.tolerance
        else:
            allowance = floor.allowance(error)
            if not allowance.admits(error):
                plain = grid.real(replayed[value]) if grid else replayed[value]
                measured = measure(
                    replay, {value: Compared(pair.device, plain, grid)}, floor, in_delegate=self.in_delegate
                )
                allowance = allowance.widened(measured[value])
            failed = not allowance.admits(error)
        finding = None
        if failed and error.mismatched:
            finding = f"The sides disagree on NaN or infinity in {error.mismatched:,} elements."
        elif failed:
            finding = describe_fault(pair.device, pair.reference)
        if allowance is None:
            return Judged(value, nodes, failed, error.rel_l2, finding=finding)
        step = grid.scale if grid and not device.is_floating_point() else 1.0
        share = error.relative(allowance.norm) if error.reference_energy else floor.relative
        limits = Allowance(allowance.norm / step, allowance.peak / step)
        return Judged(value, nodes, failed, error.rel_l2, share if share > 1e-20 else 0.0, limits, finding)


def _described(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return f"a {type(value).__name__}"
    return str(TensorMeta(dtype_name(value), tuple(value.shape)))
