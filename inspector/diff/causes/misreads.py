"""Ways in which an instruction may have read other values than its producers logged.

Each is a guess. Where a replay from those values agrees with the device, the instruction is innocent.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, permutations

import torch

from inspector.diff.causes.confirm import Effect, Hypothesis
from inspector.diff.walk import ALIKE, Walk
from inspector.findings import Cause, Finding, fault, place, remark
from inspector.ir.control_flow import is_glue
from inspector.mapping.lifetimes import Lifetime
from inspector.mapping.pairing.checks import Logged, TensorGroup
from inspector.numerics.metrics import comparable, compare, is_equal

_MAX_GUESSES = 24


def misreads(walk: Walk, check: TensorGroup) -> Iterator[Hypothesis]:
    yield from islice(_lookalikes(walk, check), _MAX_GUESSES)
    overwrites = _planned_overwrites if walk.paired.method.plan else _overwrites_by_branches
    yield from islice(overwrites(walk, check), _MAX_GUESSES)
    yield from _logged_inputs(walk, check)


def _lookalikes(walk: Walk, check: TensorGroup) -> Iterator[Hypothesis]:
    """Two outputs of a partition that are a rounding apart may have been given each other's value."""
    for leaf in check.leaves:
        mine, rivals = walk.leaf(leaf), walk.logged[leaf].rivals if leaf in walk.logged else []
        tensors = {each.value or "": walk.device_tensor(each.tensor) for each in rivals}
        alike = {
            name: t for name, t in tensors.items() if comparable(t, mine) and compare(t, mine).rel_l2 < ALIKE
        }
        for order in islice(permutations(alike.values()), 1, None):
            yield Hypothesis(None, dict(zip(alike, order, strict=True)))


def _logged_inputs(walk: Walk, check: TensorGroup) -> Iterator[Hypothesis]:
    """A partition logs its inputs, and they can differ from what their producers logged."""
    logged = {
        value: walk.device_tensor(tensor)
        for value, tensor in check.inputs
        if value in check.leaves and value in walk.graph.producers
    }
    changed = {
        v: t for v, t in logged.items() if isinstance(t, torch.Tensor) and not is_equal(t, walk.leaf(v))
    }
    if changed:
        yield Hypothesis(
            remark("partition_input_changed", values=tuple(changed)), changed, effect=Effect.UNCHECKED
        )


def _written_since(walk: Walk, check: TensorGroup, leaf: str) -> list[Logged]:
    after = walk.logged[leaf].order if leaf in walk.logged else -1
    results = (each for each in walk.paired.results if after < each.order < check.results[0].order)
    return [each for each in results if each.instruction is not None and each.identifier is None]


def _planned_overwrites(walk: Walk, check: TensorGroup) -> Iterator[Hypothesis]:
    """Lays each later result over the bytes that the memory plan gives it in common with a value."""
    values, culprits = {}, []
    for leaf in check.leaves:
        victim, tensor = _lifetime(walk, leaf), walk.leaf(leaf)
        if victim is None or not isinstance(tensor, torch.Tensor):
            continue
        memory = _as_it_lies(tensor := tensor.clone())
        for writer in _written_since(walk, check, leaf):
            other, written = _result_lifetime(walk, writer), walk.device_tensor(writer.tensor)
            # A node that logs nothing may have read the value earlier, and then it is no longer needed.
            is_needed = other and victim.is_live(at := writer.instruction or 0) and at < victim.last
            if other and is_needed and other.overlaps(victim) and isinstance(written, torch.Tensor):
                shift = other.place[1] - victim.place[1]
                part = _as_it_lies(written)[max(-shift, 0) : max(len(memory) - shift, 0)]
                memory[max(shift, 0) :][: len(part)] = part
                values[leaf] = tensor
                culprits.append(_overwritten(walk, leaf, writer))
    if culprits:
        yield Hypothesis(culprits[0], values)


def _overwrites_by_branches(walk: Walk, check: TensorGroup) -> Iterator[Hypothesis]:
    """Without the program, we try only the known fault: a body is planned over a result still in use."""
    for leaf in check.leaves:
        tensor = walk.leaf(leaf)
        for writer in _written_since(walk, check, leaf) if leaf in walk.logged else ():
            if _is_in_body(walk, writer) and isinstance(tensor, torch.Tensor):
                written = walk.device_tensor(writer.tensor)
                if isinstance(written, torch.Tensor):
                    memory = _as_it_lies(changed := tensor.clone())
                    part = _as_it_lies(written)[: len(memory)]
                    memory[: len(part)] = part
                    yield Hypothesis(_overwritten(walk, leaf, writer), {leaf: changed})


def _is_in_body(walk: Walk, result: Logged) -> bool:
    node = walk.graph.producers.get(result.value or "")
    return node is not None and "." in node.name and node not in walk.paired.method.program.graph.order


def _as_it_lies(tensor: torch.Tensor) -> torch.Tensor:
    """A view of a dense tensor's bytes."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def _lifetime(walk: Walk, value: str) -> Lifetime | None:
    if value in walk.logged:
        return _result_lifetime(walk, walk.logged[value])
    method = walk.paired.method
    names = [each.name for each in method.program.user_inputs]
    ids = dict(zip(names, method.plan.inputs, strict=False)) if method.plan else {}
    return next((each for each in method.lifetimes if each.value == ids.get(value)), None)


def _result_lifetime(walk: Walk, result: Logged) -> Lifetime | None:
    made = walk.paired.method.lifetimes_by_producer.get(result.instruction, [])
    return made[result.output] if result.output < len(made) and result.identifier is None else None


def _overwritten(walk: Walk, victim: str, writer: Logged) -> Finding:
    nodes = (walk.graph.producers.get(value or "") for value in (writer.value, victim))
    wrote, lost = (walk.paired.method.describe([n] if n and not is_glue(n) else []) for n in nodes)
    found = fault(
        "memory_overwritten",
        Cause.MEMORY,
        writer=place(wrote.module, wrote.op, wrote.source),
        instruction=writer.instruction,
        victim=remark("result_of", place=place(lost.module, lost.op, lost.source)) if lost.op else victim,
    )
    return found.about(aten_nodes=(*wrote.aten_nodes, *lost.aten_nodes), names=[] if lost.op else [victim])
