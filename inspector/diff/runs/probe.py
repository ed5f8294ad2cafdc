"""Finds the inputs that a run had, by the tensors that the device logged first."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import torch

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.backends.record import Numerics
from inspector.diff.causes.confirm import Observation
from inspector.diff.causes.constants import Constants
from inspector.diff.options import Options
from inspector.diff.walk import Start, Walk
from inspector.findings import remark
from inspector.formats.source import Source
from inspector.inputs.sources import Candidate, same_inputs
from inspector.ir.graph import Node
from inspector.mapping.pairing.checks import TensorGroup
from inspector.mapping.pairing.run import PairedRun
from inspector.numerics.metrics import is_equal
from inspector.numerics.rounding import Policy
from inspector.replay.evaluate import Evaluator
from inspector.replay.missing import Missing

# Once the first results are this near, no other inputs are tried.
_SETTLED = 1e-5
# Candidates are told apart by this many readers of each input. Every layer may read a position.
_READERS = 8
NO_INPUTS = Missing(remark("no_inputs"))


@dataclass(frozen=True)
class Prober:
    """Replays one run, or its first steps, from any start."""

    paired: PairedRun
    buffer: Source
    evaluator: Evaluator
    options: Options
    constants: Constants
    watched: Collection[str] = ()
    # By method, value and shape. An estimate takes a replay, so later runs reuse that of the first.
    sensitivities: dict[Hashable, float | None] = field(default_factory=dict)

    def walk(self, start: Start) -> Walk:
        return Walk(self.paired, self.buffer, start, self.evaluator, self.policy, self.watched)

    @cached_property
    def policy(self) -> Policy:
        """Each node has the numerics of the backend that ran it."""
        placement, plan = self.paired.placement, self.paired.method.plan
        portable = self.options.numerics_of(backend_of(PORTABLE))
        by_node: dict[Node, Numerics] = {}
        for step, members in zip(placement.steps, placement.members, strict=True):
            if step.backend:
                specs = plan.instructions[step.instruction].compile_specs if plan else None
                by_node |= dict.fromkeys(members, self.options.numerics_of(backend_of(step.backend), specs))
        return lambda node: by_node.get(node, portable)

    def readers(
        self, values: Mapping[str, Any], holders: Collection[str], most: float = math.inf
    ) -> list[Observation]:
        """The tensors that are computed straight from one of the holders, in a run from `values`."""
        walk, counts = self.walk(Start(values, values)), Counter[str]()

        def is_wanted(check: TensorGroup) -> bool:
            read = [leaf for leaf in check.leaves if leaf in holders]
            counts.update(read)
            return any(counts[leaf] <= most for leaf in read)

        found = (
            Observation(value, walk.device_tensor(result.tensor), own)
            for check, own in walk.own_only(is_wanted)
            for value, result in check.paired.items()
        )
        return [each for each in found if isinstance(each.device, torch.Tensor) and not _is_unknowable(each)]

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


def _is_unknowable(reader: Observation) -> bool:
    """A replay that fails on these values, as on an index out of range, may work on others."""
    result = reader.replay.values[reader.value]
    return isinstance(result, Missing) and result.reason.code not in ("operator_raised", "no_inputs")


def choose_inputs(
    prober: Prober, candidates: Iterable[Candidate], state: Mapping[str, Any], default: Candidate | None
) -> Candidate | None:
    """The first that fits the first tensors; else the default; else the nearest."""
    variable = {each.name for each in prober.paired.program.user_inputs if not each.is_constant}
    tried: list[tuple[tuple[int, float], Candidate]] = []
    for candidate in chain(filter(None, [default]), candidates):
        if any(same_inputs(candidate.values, other.values) for _, other in tried):
            continue
        logged = prober.logged_start(candidate.values)
        contradicted = sum(not is_equal(tensor, candidate.values[name]) for name, tensor in logged.items())
        unlogged = variable - set(logged)
        readers = (
            prober.readers({**state, **candidate.values, **logged}, unlogged, _READERS) if unlogged else []
        )
        errors = [each.error.rel_l2 if each.error else math.inf for each in readers]
        score = (contradicted, sum(min(error, 2.0) for error in errors) / max(len(errors), 1))
        if score < (0, _SETTLED):
            return candidate
        tried.append((score, candidate))
    return default or (min(tried, key=lambda each: each[0])[1] if tried else None)
