"""Why each node runs on a portable kernel, and what that costs at each of the user's lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.findings import Finding, Quoted, remark, warning
from inspector.formats.compiler_reports import fallback_reasons
from inspector.ir.control_flow import is_glue
from inspector.ir.graph import Node
from inspector.ir.origin import oldest_name
from inspector.mapping.instructions import InstructionInfo
from inspector.mapping.method import Method
from inspector.profile.analysis import Analysis, Row
from inspector.profile.events import KERNEL
from inspector.profile.totals import typical_by

# Lines that take less of a run than this are not worth a search.
_WORTH_TUNING = 0.1


@dataclass(frozen=True)
class Refusal:
    """One node that no delegate runs."""

    method: str
    instruction: int
    node: Node
    source: str | None
    module: str
    op: str
    reason: Finding
    # Where the node stands between two partitions: the instruction of the earlier one.
    splits_after: int | None


def refusals(analysis: Analysis) -> list[Refusal]:
    """Empty without a record, and for a program that has no delegate."""
    backends, reported = _backends(analysis), fallback_reasons(analysis.files.reports)
    return [
        each
        for known in analysis.maps.values()
        if known.method and backends
        for each in _of_method(known.method, list(known.instructions.values()), backends, reported)
    ]


def refusals_by_line(analysis: Analysis) -> list[Row]:
    """The costliest first. Nodes that have no line are grouped by their module."""
    groups: dict[tuple[str, str], list[Refusal]] = defaultdict(list)
    for each in refusals(analysis):
        groups[each.method, each.source or each.module].append(each)
    times = {method: _instruction_times(analysis, method) for method in {method for method, _ in groups}}
    rows = []
    for (method, _), members in groups.items():
        own = times[method]
        members.sort(key=lambda each: -own.get(each.instruction, 0.0))
        time = sum(own.get(each, 0.0) for each in {each.instruction for each in members}) if own else None
        rows.append(
            {
                "method": method,
                "source": members[0].source,
                "module": members[0].module,
                "ops": list(dict.fromkeys(each.op for each in members)),
                "nodes": len(members),
                "splits": len({each.splits_after for each in members} - {None}),
                **analysis.typical_figures(method, time),
                "finding": _merged([each.reason for each in members]),
            }
        )
    return sorted(rows, key=lambda row: (-(row["typical"] or 0), -row["splits"]))


def delegation_advice(analysis: Analysis) -> Finding | None:
    """What to tell first: that there is no delegate, or that much of the time is spent outside them."""
    if not any(known.places for known in analysis.maps.values()):
        return None
    if not _backends(analysis):
        return warning("no_delegate")
    shares: dict[str, float] = defaultdict(float)
    for row in refusals_by_line(analysis):
        shares[row["method"]] += row["share"] or 0.0
    share = max(shares.values(), default=0.0)
    return remark("undelegated_time", share=share) if share >= _WORTH_TUNING else None


def _backends(analysis: Analysis) -> list[str]:
    """Of the whole program, whichever method is being looked at."""
    plans = analysis.files.program.methods.values() if analysis.files.program else ()
    called = {each.name for plan in plans for each in plan.instructions if each.kind == "delegate"}
    placed = {place.backend for known in analysis.maps.values() for place in known.places.values()}
    return sorted(each for each in called | placed if each and each != PORTABLE)


def _instruction_times(analysis: Analysis, method: str) -> Mapping[int | None, float]:
    if method not in analysis.timings.runs:
        return {}
    events = (analysis.timings.events[index] for index in analysis.timings.events_of(method))
    return typical_by(
        analysis, method, [each.instruction if each.kind == KERNEL else None for each in events]
    )


def _of_method(
    method: Method, calls: Sequence[InstructionInfo], backends: Sequence[str], reported: Mapping[str, str]
) -> Iterator[Refusal]:
    between = _between_partitions(
        method, {n for each in calls if each.backend != PORTABLE for n in each.nodes}
    )
    latest, seen = None, set[Node]()
    for call in sorted(calls, key=lambda each: each.instruction):
        if call.backend != PORTABLE:
            latest = call.instruction
            continue
        # A node that is not in the graph was added for the program, as the copy into a buffer is.
        for node in (each for each in call.nodes if each in method.program.graph.order or each.handle):
            if node not in seen and not is_glue(node):
                seen.add(node)
                origin, reason = method.origins[node], _reason(method, node, backends, reported)
                op, after = f"{node.op.partition('.')[0]}.{node.base_op}", latest if node in between else None
                yield Refusal(
                    method.name, call.instruction, node, origin.source, origin.module, op, reason, after
                )


def _reason(method: Method, node: Node, backends: Sequence[str], reported: Mapping[str, str]) -> Finding:
    name = oldest_name(node)
    # The reports of earlier releases are of programs with one method, and do not name it.
    told = reported.get(f"{method.name}/{name}") or reported.get(name)
    rules = [rule for each in backends if (rule := backend_of(each).refusal)]
    # The rules read the method's own graph, which has no tensors of a branch or a loop.
    is_judged = len(rules) == len(backends) and node in method.program.graph.order
    if is_judged and (found := rules[0](method.program, node)):
        return found
    if told:
        return remark("quoted", text=Quoted(told))
    return remark("refused_for_no_known_rule" if is_judged else "refused_silently")


def _between_partitions(method: Method, delegated: set[Node]) -> set[Node]:
    """The nodes that depend on a delegated node, and that another depends on."""
    graph = method.program.graph
    feeding = graph.cone([name for node in delegated for name in node.inputs])
    fed: set[str] = set()
    for node in graph.nodes:
        if node in delegated or fed.intersection(node.inputs):
            fed.update(node.outputs)
    return {node for node in feeding if fed.intersection(node.inputs)}


def _merged(reasons: Sequence[Finding]) -> tuple[Finding, ...]:
    """Each reason once, and all the operators that the backend lacks in one."""
    lacking = tuple(dict.fromkeys(each["op"] for each in reasons if each.code == "refused_operator"))
    return tuple(
        dict.fromkeys(
            each.saying(op=lacking) if each.code == "refused_operator" else each for each in reasons
        )
    )
