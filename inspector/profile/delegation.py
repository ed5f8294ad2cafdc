"""What runs where, what fell back to portable kernels, and what that costs."""

from __future__ import annotations

from collections import Counter, defaultdict

from inspector.backends.portable import PORTABLE
from inspector.formats.etdump import KERNEL_PREFIX, is_kernel_event
from inspector.mapping.steps import DELEGATE_CALL
from inspector.profile.analysis import Analysis, Row
from inspector.profile.events import KERNEL
from inspector.profile.places import MethodMap
from inspector.profile.refusals import refusals
from inspector.profile.totals import instruction_times, placed_events, sum_by_run, typical_by
from inspector.views.wording import Wording

DELEGATION_COLUMNS = (
    "method",
    "backend",
    "op",
    "kernels",
    "nodes",
    "fallback",
    "mean",
    "share",
    "typical",
    "reason",
)
PARTITION_COLUMNS = (
    *("method", "instruction", "backend", "module", "aten_nodes"),
    *("events", "mean", "unexplained", "share", "typical"),
)
Key = tuple[str | None, str | None]


def partitions(analysis: Analysis) -> list[Row]:
    """Each delegate call, and how much of it the backend's own events explain."""
    rows = []
    for method in analysis.timings.runs:
        events = placed_events(analysis, method)
        calls = [event.instruction if event.name == DELEGATE_CALL else None for event, _ in events]
        unexplained = sum_by_run(analysis, method, calls)
        inside = Counter(event.instruction for event, _ in events)
        typical = typical_by(analysis, method, [event.instruction for event, _ in events])
        for instruction, (place, time) in instruction_times(analysis, method).items():
            if instruction in unexplained:
                rows.append(
                    {
                        "method": method,
                        "instruction": instruction,
                        "backend": place.backend,
                        "module": place.module,
                        "aten_nodes": list(place.aten_nodes),
                        "events": inside[instruction] - 1,
                        "mean": float(time.mean()),
                        "unexplained": float(unexplained[instruction].mean()),
                        **analysis.typical_figures(method, typical[instruction]),
                    }
                )
    return rows


def delegation(analysis: Analysis) -> list[Row]:
    """Each operator on each backend. A delegated one has a time only if events were tied to it."""
    rows = []
    for method in [*analysis.timings.runs] or [*analysis.maps]:
        times: dict[Key, float] = defaultdict(float)
        kernels: dict[Key, dict[str, None]] = defaultdict(dict)
        typical: dict[Key, float] = defaultdict(float)
        for index in analysis.timings.events_of(method):
            row = analysis.rows[index]
            if row["kind"] == KERNEL or row["pairing"]:
                times[row["backend"], row["op"]] += row["self"]
                typical[row["backend"], row["op"]] += row["typical"]
            if is_kernel_event(row["name"]):
                kernels[row["backend"], row["op"]][row["name"].removeprefix(KERNEL_PREFIX)] = None
        nodes = _nodes_by_operator(analysis, method)
        delegated = any(backend != PORTABLE for backend, _ in nodes)
        reasons = _reasons_by_operator(analysis, method)
        found: list[Row] = [
            {
                "method": method,
                "backend": key[0],
                "op": key[1],
                "kernels": list(kernels[key]),
                "nodes": len(names),
                "fallback": delegated and key[0] == PORTABLE,
                "mean": times.get(key),
                **analysis.typical_figures(method, typical.get(key)),
                "reason": "; ".join(reasons[key]) or None,
            }
            for key, names in nodes.items()
        ]
        rows += sorted(found, key=lambda row: (row["backend"] != PORTABLE, -(row["typical"] or 0)))
    return rows


def _reasons_by_operator(analysis: Analysis, method: str | None) -> dict[Key, dict[str, None]]:
    found = defaultdict[Key, dict[str, None]](dict)
    for each in refusals(analysis):
        if each.method == method:
            op = analysis.maps[each.method].places[each.instruction].op
            found[PORTABLE, op][Wording().clause(each.reason)] = None
    return found


def _nodes_by_operator(analysis: Analysis, method: str | None) -> dict[Key, set[str | int]]:
    """ATen nodes, or where no file names them, instructions."""
    known = analysis.maps.get(method or "", MethodMap())
    places = dict(known.places)
    if method in analysis.timings.runs:
        places |= {key: place for key, (place, _) in instruction_times(analysis, method).items()}
    nodes: dict[Key, set[str | int]] = defaultdict(set)
    for instruction, place in places.items():
        if place.op == DELEGATE_CALL and known.method and place.edge_nodes:
            for node in known.instructions[instruction].nodes:
                origin = known.method.origins[node]
                nodes[place.backend, origin.aten_op].add(origin.aten_node or node.name)
        elif place.backend:
            nodes[place.backend, place.op].update(place.aten_nodes or [instruction])
    return nodes
