"""Steps through a run's checks, settling what structure left open: look-alike tensors, and ties."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from inspector.diff.judgment import comparable
from inspector.diff.options import Options
from inspector.diff.walk import Replayed, Walk
from inspector.mapping.pairing.checks import Check, Logged
from inspector.numerics.metrics import compare

# A rival takes a value's place only when it is this much nearer, so that a fault alone moves nothing.
_CLEARLY_NEARER = 0.1


def replay_checks(
    walk: Walk, options: Options, checks: Iterable[Check]
) -> Iterator[tuple[Replayed, dict[Logged, Any]]]:
    """Each check's references and device tensors. The walk stays there until the next is asked for."""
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
        return compare(device, own).rel_l2 if comparable(device, own) else math.inf

    later = result.rivals[result.rivals.index(result) + 1 :]
    current = distance(result)
    if later and current > 1e-5:
        nearest = min(later, key=distance)
        if distance(nearest) < _CLEARLY_NEARER * min(current, 1.0):
            result.trade_places(nearest)
