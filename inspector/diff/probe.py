"""Finds the inputs that a run had, by the tensors that the device logged first."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from inspector.diff.candidates import Candidate
from inspector.diff.walk import Start, Walk
from inspector.formats.source import Source
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.metrics import compare
from inspector.replay.evaluate import Evaluator, Missing

# Inputs whose first results are this near need no rival.
_SETTLED = 1e-5
NO_INPUTS = Missing("the files hold no inputs for this run: pass --inputs, or inputs= in Python")


@dataclass(frozen=True)
class Prober:
    paired: PairedRun
    buffer: Source
    evaluator: Evaluator

    def walk(self, start: Start) -> Walk:
        return Walk(self.paired, self.buffer, start, self.evaluator)

    def errors(self, values: Mapping[str, Any], holders: Collection[str]) -> list[float]:
        """The own error of each tensor that is computed straight from one of the holders."""
        walk, errors = self.walk(Start(values, values)), []
        for check, own in walk.own_only(lambda check: any(leaf in holders for leaf in check.leaves)):
            for value, result in check.paired.items():
                device = walk.device_tensor(result.tensor)
                if isinstance(device, torch.Tensor) and not isinstance(own[value], Missing):
                    fits = getattr(own[value], "shape", None) == device.shape
                    errors.append(compare(device, own[value]).rel_l2 if fits else math.inf)
        return errors

    def logged_start(self, expected: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        """What delegates logged of the inputs and buffers that `expected` names."""
        graph, found = self.paired.program.graph, {}
        walk = None
        for check in self.paired.checks:
            for value, tensor in check.inputs:
                holder = value
                while (node := graph.producers.get(holder)) and node.base_op == "view_copy" and node.inputs:
                    holder = node.inputs[0]
                if holder not in expected or holder in found or holder not in graph.tensors:
                    continue
                walk = walk or self.walk(Start({}, {}))
                sizes = [-1 if size is None else size for size in graph.tensors[holder].sizes]
                # Inputs of one shape are told apart by their order, and by value where that is possible.
                alike = [
                    tensor,
                    *(
                        t
                        for _, t in check.inputs
                        if t is not tensor and (t.dtype, t.sizes) == (tensor.dtype, tensor.sizes)
                    ),
                ]
                loaded = [t for t in map(walk.device_tensor, alike) if isinstance(t, torch.Tensor)]
                if len(loaded) == len(alike) and (holder == value or sizes.count(-1) <= 1):
                    loaded = loaded if holder == value else [each.reshape(sizes) for each in loaded]
                    found[holder] = next(
                        (each for each in loaded if is_equal(each, expected[holder])), loaded[0]
                    )
        return found


def is_equal(first: Any, second: Any) -> bool:
    """NaN equals NaN here."""
    if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
        return first.shape == second.shape and compare(first, second).is_exact
    return (
        not isinstance(first, torch.Tensor) and not isinstance(second, torch.Tensor) and bool(first == second)
    )


def same_inputs(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(is_equal(value, second.get(name)) for name, value in first.items())


def choose_inputs(
    prober: Prober, candidates: Iterable[Candidate], state: Mapping[str, Any]
) -> Candidate | None:
    variable = {each.name for each in prober.paired.program.user_inputs if not each.is_constant}
    tried: list[tuple[tuple[int, float], Candidate]] = []
    for candidate in candidates:
        if any(same_inputs(candidate.values, other.values) for _, other in tried):
            continue
        logged = prober.logged_start(candidate.values)
        contradicted = sum(not is_equal(tensor, candidate.values[name]) for name, tensor in logged.items())
        unlogged = variable - set(logged)
        errors = prober.errors({**state, **candidate.values, **logged}, unlogged) if unlogged else []
        score = (contradicted, sum(min(error, 2.0) for error in errors) / max(len(errors), 1))
        if score < (0, _SETTLED):
            return candidate
        tried.append((score, candidate))
    return min(tried, key=lambda each: each[0])[1] if tried else None
