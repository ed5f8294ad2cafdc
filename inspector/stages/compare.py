"""Compares two graphs on one sample, and names the nodes whose difference reaches a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from inspector.errors import InspectorError
from inspector.findings import (
    DIVERGED,
    INCONCLUSIVE,
    MATCH,
    Cause,
    Finding,
    Quoted,
    Value,
    doubt,
    fault,
    place,
    remark,
)
from inspector.inputs.calls import Call
from inspector.inputs.sources import bound
from inspector.ir.graph import ExportedGraph, Graph, Node, Ref
from inspector.ir.origin import Origins, common_module
from inspector.mapping.method import computing_nodes
from inspector.numerics.families import Family, family_of
from inspector.numerics.metrics import Metrics, compare, is_equal
from inspector.numerics.outputs import distance
from inspector.replay.evaluate import Apply, Evaluator
from inspector.replay.integer_kernels import QUANTIZE
from inspector.replay.missing import Missing
from inspector.stages.frozen import frozen_operands
from inspector.stages.lockstep import Difference, GraphValues, Lockstep
from inspector.stages.pairs import Pairs
from inspector.stages.result import COST, Culprit, Transition

# Each one costs another replay of what follows it.
_MAX_DIFFERENCES = 24
_LISTED = 3
_FOLDING_MARGIN = 2


@dataclass(frozen=True)
class Stage:
    label: str
    program: ExportedGraph
    origins: Origins
    # True for the graph whose nodes the others name as their ATen nodes.
    is_aten: bool = False
    # True where the method's backend takes quantize nodes out of the graph, and applies them itself.
    may_fold_quantization: bool = False


def is_quantized(graph: Graph) -> bool:
    bodies = [value for node in graph.nodes for _, value in node.args if isinstance(value, Graph)]
    return any("quantize" in node.op for node in graph.nodes) or any(map(is_quantized, bodies))


def start_of(
    program: ExportedGraph, call: Call, buffers: Mapping[str, Any], evaluator: Evaluator
) -> GraphValues:
    """`buffers` holds, by name, those that no longer have their initial value."""
    carried = {holder: buffers[name] for holder, name in program.weight_names.items() if name in buffers}
    return GraphValues(program, bound(call, program, program.name) | carried, evaluator)


def compare_stages(
    method: str,
    before: Stage,
    after: Stage,
    call: Call,
    evaluator: Evaluator,
    buffers: Mapping[str, Any] | None = None,
) -> Transition:
    step = Transition(method, before.label, after.label, INCONCLUSIVE)
    try:
        results = _results(before.program, after.program)
        old, new = (start_of(each.program, call, buffers or {}, evaluator) for each in (before, after))
    except InspectorError as error:
        return replace(step, summary=doubt("quoted", text=Quoted(str(error))))
    old.run()
    plain = evaluator.nodes(new.graph.cone(results), new, results)
    errors, obstacles = _result_errors(results, old, plain)
    if worst := max(errors.values(), key=lambda error: error.rel_l2, default=None):
        step = replace(step, rel_l2=worst.rel_l2, sqnr_db=worst.sqnr_db, checked=len(errors))
    if worst and not obstacles and is_quantized(new.graph) and not is_quantized(old.graph):
        frozen = [_frozen(step, before, *each) for each in frozen_operands(before.program, after.program)]
        cost = replace(step, status=COST, summary=remark("quantizing_cost", sqnr_db=worst.sqnr_db))
        return _diverged(step, frozen) if frozen else cost

    is_folded = worst and after.may_fold_quantization and 2 * _quantize_count(new) < _quantize_count(old)
    if is_folded and _only_lacks_rounding(results, old, plain):
        return replace(step, status=COST, summary=remark("quantization_folded"))

    outputs = {name: results[name] for name in errors}
    walk = Lockstep(old, new, Pairs(old.graph, new.graph, outputs), outputs)
    regions, notes = _search(walk, outputs)
    culprits = [_culprit(step, before, walk, region) for region in regions]
    # A result that is an input or a weight has no node to blame.
    unmade = [
        n for n, e in errors.items() if e.rel_l2 > 1e-5 and n not in walk.settled | set(walk.differences)
    ]
    step = replace(step, checked=len(walk.settled | set(errors)), findings=(*obstacles, *notes))
    if culprits or unmade:
        culprits.sort(key=lambda each: -(each.own_rel_l2 or 0))
        return _diverged(step, culprits)
    if obstacles or not errors:
        return step
    return replace(step, status=MATCH, summary=remark("same_results"))


def _quantize_count(values: GraphValues) -> int:
    return sum(family_of(n) is Family.QUANTIZE and n.outputs[0] in values.varying for n in values.graph.nodes)


def _only_lacks_rounding(results: Mapping[str, str], old: GraphValues, new: Mapping[str, Any]) -> bool:
    """Whether the new results are no farther from the old ones than leaving out the quantizing explains."""

    def unrounded(node: Node, args: list[Any], apply: Apply) -> tuple[Any, ...]:
        if node.op == QUANTIZE and node.outputs[0] in old.varying:
            return (args[0] / node.arg("scale") + node.arg("zero_point"),)
        return apply(args)

    names, rounded = list(results.values()), [old(name) for name in results.values()]
    smooth = old.evaluator.nodes(old.graph.cone(names), old, names, unrounded)
    explained = distance([smooth[name] for name in names], rounded) or 0.0
    return (distance([new[name] for name in results], rounded) or 0.0) <= _FOLDING_MARGIN * explained


def _diverged(step: Transition, culprits: list[Culprit]) -> Transition:
    summary = fault("step_changes_results", Cause.EXPORT, step=step.title)
    findings = (*([_as_finding(step, each) for each in culprits] or [summary]), *step.findings)
    return replace(step, status=DIVERGED, culprits=tuple(culprits), summary=summary, findings=findings)


def _frozen(step: Transition, before: Stage, node: Node, argument: str) -> Culprit:
    origin, form = before.origins[node], (remark("frozen_operand", name=argument),)
    where = (origin.module, origin.aten_op, origin.source)
    return Culprit(
        step.method, step.before, step.after, *where, None, None, form, (origin.aten_node or node.name,)
    )


def _results(before: ExportedGraph, after: ExportedGraph) -> dict[str, str]:
    """For each output and each written buffer of `after`, the value of `before` in its place."""
    if len(before.user_outputs) != len(after.user_outputs):
        raise InspectorError(
            f"The graphs have {len(before.user_outputs)} and {len(after.user_outputs)} outputs, "
            "so they cannot be compared."
        )
    pairs = zip(after.user_outputs, before.user_outputs, strict=True)
    results = {new.name: old.name for new, old in pairs if isinstance(new, Ref) and isinstance(old, Ref)}
    written = {before.weight_names.get(holder, holder): value for holder, value in before.mutations.items()}
    for holder, value in after.mutations.items():
        if old := written.get(after.weight_names.get(holder, holder)):
            results.setdefault(value, old)
    return results


def _result_errors(
    results: Mapping[str, str], old: GraphValues, new: Mapping[str, Any]
) -> tuple[dict[str, Metrics], list[Finding]]:
    errors, obstacles = {}, []
    for name, expected in results.items():
        sides = new[name], old(expected)
        if missing := next((each for each in sides if isinstance(each, Missing)), None):
            obstacles.append(doubt("result_missing", reason=missing.reason))
            continue
        mine, theirs = map(torch.as_tensor, sides)
        if (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype):
            errors[name] = compare(mine, theirs)
        else:
            forms = [f"{each.dtype}{list(each.shape)}".removeprefix("torch.") for each in (theirs, mine)]
            obstacles.append(doubt("result_of_other_type", name=expected, old=forms[0], new=forms[1]))
    return errors, list(dict.fromkeys(obstacles))


@dataclass
class _Region:
    """Differences that follow each other with nothing in between that agrees."""

    differences: list[Difference]
    old_nodes: list[Node]
    new_nodes: list[Node]
    # True where the earlier graph's value was met, and then changed by something new.
    is_addition: bool = False


def _search(walk: Lockstep, outputs: Mapping[str, str]) -> tuple[list[_Region], list[Finding]]:
    """Overrules the first difference that reaches a result, until none does."""
    old, new = walk.before.graph, walk.after.graph
    regions: list[_Region] = []
    canceled: dict[str, None] = {}
    for _ in range(_MAX_DIFFERENCES):
        walk.run()
        lasting = new.cone([name for name in outputs if name in walk.differences], walk.settled.__contains__)
        reaching = [walk.differences[v] for node in lasting for v in node.outputs if v in walk.differences]
        if not reaching:
            canceled.update(dict.fromkeys(each.expected for each in walk.differences.values()))
            return regions, [remark("canceled_changes", names=tuple(canceled))] if canceled else []
        first = reaching[0]
        new_nodes = new.cone([first.value], walk.settled.__contains__)
        old_nodes = old.cone([first.expected], walk.met.__contains__)
        read = {name for node in new_nodes for name in node.inputs}
        region = next((r for r in regions if any(each.value in read for each in r.differences)), None)
        if region is None:
            regions.append(region := _Region([], [], [], is_addition=not old_nodes))
        region.differences.append(first)
        region.old_nodes += old_nodes or filter(None, [old.producers.get(first.expected)])
        region.new_nodes += new_nodes
        walk.overrule(first)
    return regions, [remark("search_ended", count=_MAX_DIFFERENCES)]


def _listed(names: list[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:_LISTED]) + (f", +{len(unique) - _LISTED}" if len(unique) > _LISTED else "")


def _culprit(step: Transition, before: Stage, walk: Lockstep, region: _Region) -> Culprit:
    old = walk.before
    ends = {old.graph.producers.get(each.expected) for each in region.differences}
    acting = [node for node in region.old_nodes if node.outputs[0] in old.varying or node in ends]
    acting = [node for node in acting if not _changes_nothing(node, old)] or acting
    nodes = list(computing_nodes(acting))
    origins = [before.origins[node] for node in nodes]
    names = [
        node.name if before.is_aten else each.aten_node for node, each in zip(nodes, origins, strict=True)
    ]
    places = list(dict.fromkeys(place(o.module, o.aten_op, o.source) for o in origins))
    first = region.differences[0].judgment
    forms = [each.saying(subject=remark("the_new_graph")) for each in first.evidence]
    is_single = len(region.differences) == 1
    return Culprit(
        step.method,
        step.before,
        step.after,
        module=common_module([each.module for each in origins]),
        op=_listed([each.aten_op for each in origins]),
        source=origins[0].source if len({each.source for each in origins}) == 1 else None,
        own_rel_l2=first.error.rel_l2 if is_single and first.error else None,
        allowance=first.allowance if is_single else None,
        finding=tuple(filter(None, [_change(region), *(forms if is_single else ())])),
        aten_nodes=tuple(dict.fromkeys(filter(None, names))),
        suspects=tuple(places) if len(places) > 1 else (),
    )


def _changes_nothing(node: Node, replay: GraphValues) -> bool:
    return bool(node.inputs) and is_equal(replay(node.outputs[0]), replay(node.inputs[0]))


def _as_finding(step: Transition, culprit: Culprit) -> Finding:
    where = place(culprit.module, culprit.op, culprit.source)
    return fault(
        "step_changes_node", Cause.EXPORT, step=step.title, place=where, details=culprit.finding
    ).about(aten_nodes=culprit.aten_nodes)


def _argument(value: Any) -> Any:
    return (
        remark("default_argument") if value is None else Value(value) if type(value) is float else repr(value)
    )


def _change(region: _Region) -> Finding | None:
    """What the two graphs say differently there, where that is short."""
    old, new = (
        [n for n in computing_nodes(side) if n.inputs] for side in (region.old_nodes, region.new_nodes)
    )
    if len(old) == len(new) == 1 and old[0].op == new[0].op:
        for key, value in new[0].args:
            was = old[0].arg(key)
            if isinstance(value, int | float | str) and not isinstance(was, Ref) and value != was:
                return remark("changed_argument", name=key, old=_argument(was), new=_argument(value))
    old_ops, new_ops = ([".".join(node.op.split(".")[:2]) for node in side] for side in (old, new))
    if region.is_addition and len(region.differences) == 1:
        return remark("added_operator", ops=_listed(new_ops)) if new_ops else None
    if old_ops and set(old_ops) != set(new_ops):
        return remark("changed_operator", old=_listed(old_ops), new=_listed(new_ops))
    return None
