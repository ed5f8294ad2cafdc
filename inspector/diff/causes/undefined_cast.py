"""Processors cast NaN, or a float out of range, to different integers. C++ leaves that undefined."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from inspector.diff.causes.confirm import Effect, Hypothesis
from inspector.findings import Cause, fault
from inspector.ir.graph import Node
from inspector.numerics.families import Family, family_of
from inspector.numerics.replay import Replay
from inspector.replay.evaluate import Apply

# Arm saturates to one of these ranges, and then keeps the low bits. x86 gives the lowest integer.
_RANGES = ((-(2**31), 2**31 - 1), (0, 2**32 - 1), (-(2**63), 2**63 - 1))


def undefined_casts(replay: Replay) -> Iterator[Hypothesis]:
    for limits in _RANGES if any(map(_casts_to_integer, replay.nodes)) else ():
        for saturates in (True, False):
            alter = partial(_casting, limits, saturates)
            yield Hypothesis(fault("undefined_cast", Cause.OPERATOR), alter=alter, effect=Effect.CULPRIT)


def _casts_to_integer(node: Node) -> bool:
    return family_of(node) is Family.STEP and "int" in getattr(node.arg("dtype"), "name", "")


def _casting(
    limits: tuple[int, int], saturates: bool, node: Node, args: list[Any], apply: Apply
) -> tuple[Any, ...]:
    results = apply(args)
    if not _casts_to_integer(node) or not args[0].is_floating_point():
        return results
    given, (lowest, highest), own = args[0].double().trunc(), limits, torch.iinfo(results[0].dtype)
    above, below = given > float(highest), given < float(lowest)
    wide = given.masked_fill(above | below | given.isnan(), 0).long().masked_fill(below, lowest)
    wide = wide.masked_fill(above, highest) if saturates else wide.masked_fill(above | given.isnan(), lowest)
    is_defined = (given >= float(own.min)) & (given <= float(own.max))
    return (torch.where(is_defined, results[0], wide.to(results[0].dtype)),)
