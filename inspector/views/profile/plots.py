"""What each of the profile's figures shows, and which node each of its points selects."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.profile.analysis import Analysis, Row
from inspector.profile.comparison import TimeComparison
from inspector.profile.events import FRAMEWORK
from inspector.profile.memory import MemoryPlan
from inspector.profile.places import enclosing_modules
from inspector.profile.totals import FRAMEWORK_LABEL
from inspector.views.profile import rows as tables
from inspector.views.profile.rows import Reader, event_label
from inspector.views.render.terminal import byte_size, byte_unit, decimal
from inspector_widgets import profile_figures as figures
from inspector_widgets.sections import Link, Plot

_MAX_SHAPES = 3000
_MAX_ROWS = 16
_ROW_HEIGHT = 26


def link_to(row: Mapping[str, Any]) -> Link | None:
    """An event inside a delegate selects its own node, and a total its module or its line."""
    method, nodes = row.get("method"), row.get("aten_nodes")
    if nodes and (row.get("pairing") or row.get("instruction") is None):
        return Link(aten_node=nodes[0], method=method)
    if row.get("instruction") is not None:
        return Link(instruction=row["instruction"], method=method)
    return (
        Link(method=method, module=row.get("module"), source=row.get("source"))
        if "typical" in row and "op" not in row and {"module", "source"} & row.keys()
        else None
    )


def _largest(rows: list[Row], key: str) -> tuple[list[Row], str]:
    if len(rows) <= _MAX_SHAPES:
        return rows, ""
    return sorted(rows, key=lambda row: -row[key])[:_MAX_SHAPES], f" The largest {_MAX_SHAPES:,} are drawn."


def _titled(title: str, analysis: Analysis, method: str | None) -> str:
    return f"{title} of {method}" if len(analysis.timings.runs) > 1 else title


def timeline_plot(reader: Reader, method: str | None) -> Plot:
    analysis, timings, unit, factor = reader.analysis, reader.analysis.timings, reader.unit, reader.factor
    rows = reader.rows(analysis.rows)
    times = timings.run_times(method)
    block = timings.runs[method][int(np.argsort(times, kind="stable")[(len(times) - 1) // 2])]
    span, scale = timings.timeline.span(block), timings.clock.per_tick * factor
    starts, ends = timings.timeline.start[span], timings.timeline.start[span] + timings.extent[span]
    slices = []
    open_ends: list[float] = []
    for entry in np.lexsort((-np.arange(len(starts)), -ends, starts)).tolist():
        row, start, end = rows[timings.event[span][entry]], float(starts[entry]), float(ends[entry])
        # A kernel fills nearly all of its OPERATOR_CALL, and takes its place.
        if (
            row["self"] is None
            or end == start
            or (row["name"] == "OPERATOR_CALL" and row["kind"] == FRAMEWORK)
        ):
            continue
        while open_ends and open_ends[-1] <= start:
            open_ends.pop()
        length = (end - start) * scale
        hover = [event_label(row), f"{decimal(length)} {unit}", row["module"], row["source"], row["pairing"]]
        shape = {"start": start * scale, "length": length, "depth": len(open_ends)}
        inside = row["module"] if row["pairing"] else row["op"] if row["delegate_id"] else None
        slices.append({**row, **shape, "label": inside or event_label(row), "hover": hover})
        open_ends.append(end)
    slices, cut = _largest(slices, "length")
    run = timings.timeline.blocks[block].run
    return Plot(
        figures.timeline_figure(slices, unit),
        title=_titled("Timeline", analysis, method),
        caption=f"Run {run}, of median length. Each bar lies under the one that holds it. Drag to zoom.{cut}",
        height=130 + 44 * min(1 + max((row["depth"] for row in slices), default=0), 8),
        links=[link_to(row) for row in slices],
        group="Timeline",
    )


def runs_plot(reader: Reader, method: str | None) -> Plot:
    analysis, unit, factor = reader.analysis, reader.unit, reader.factor
    times = (analysis.timings.run_times(method) * factor).tolist()
    title = _titled("Every run", analysis, method)
    blocks = [analysis.timings.timeline.blocks[at] for at in analysis.timings.runs[method]]
    # A note names a run by its number in its dump, where the warm-up counts too.
    labels = [f"run {each.run}" for each in blocks]
    is_one_dump = len({each.dump for each in blocks}) == 1
    positions = [each.run or 0 for each in blocks] if is_one_dump else list(range(len(blocks)))
    axis = "Run" if is_one_dump else "Runs of all dumps, one dump after another"
    return Plot(
        figures.runs_figure(positions, times, labels, axis, unit), title=title, height=220, group="Timeline"
    )


def short_module(module: str) -> str:
    """The last name in the path, with the one before it if it is only an index."""
    names = module.split(".")
    return ".".join(names[-2:] if names[-1].isdigit() else names[-1:])


def icicle_plot(reader: Reader, method: str | None) -> Plot:
    """Modules hold their submodules and their operators. Without a graph, the run holds its operators."""
    analysis, unit = reader.analysis, reader.unit
    rows = reader.rows(analysis.rows[index] for index in analysis.timings.events_of(method))
    parts: dict[tuple[str, ...], Row] = {}
    for row in rows:
        modules = enclosing_modules(row["module"] or "") if row["kind"] != FRAMEWORK else [""]
        leaf = (
            FRAMEWORK_LABEL
            if row["kind"] == FRAMEWORK
            else row["op"]
            if row["op"] != "DELEGATE_CALL"
            else None
        )
        path: list[tuple[str, ...]] = [(module,) for module in modules]
        path.append((modules[-1], leaf or event_label(row), row["kind"]))
        parent = None
        for key in path:
            is_module = len(key) == 1
            label = (short_module(key[0]) or method or "run") if is_module else key[1]
            new = {"index": len(parts), "parent": parent, "self": 0.0, "total": 0.0, "label": label}
            new |= {"kind": "module" if is_module else row["kind"], "module": key[0]}
            part = parts.setdefault(key, new)
            part["total"] += max(row["typical"], 0.0)
            parent = part["index"]
        part["self"] += max(row["typical"], 0.0)
    whole = sum(part["self"] for part in parts.values()) or 1.0
    for part in parts.values():
        share = f"{part['total'] / whole:.1%}"
        name = part["label"] if part["kind"] != "module" or not part["module"] else ""
        part["hover"] = [name, part["module"], f"{decimal(part['total'])} {unit} a run, {share}"]
    return Plot(
        figures.icicle_figure(list(parts.values())),
        title=_titled("Time by module" if analysis.has_graph else "Time by operator", analysis, method),
        caption="Width is typical time. Click a part to zoom in. A partition's own time stays with the "
        "module that holds all of its nodes."
        if analysis.has_graph
        else "Width is typical time. Add the ETRecord to see your own modules here.",
        height=340 if analysis.has_graph else 200,
        links=[
            Link(module=part["module"], method=method) if part["module"] else None for part in parts.values()
        ],
        group="Modules",
    )


def distribution_plot(reader: Reader, method: str | None) -> Plot:
    analysis, unit, factor = reader.analysis, reader.unit, reader.factor
    indices = [
        index for index in analysis.timings.events_of(method) if analysis.rows[index]["kind"] != FRAMEWORK
    ]
    indices = sorted(indices, key=lambda index: -analysis.typical[index])[:_MAX_ROWS]
    events = reader.rows(analysis.rows[index] for index in indices)
    for index, row in zip(indices, events, strict=True):
        row["p25"], row["p75"] = (
            np.percentile(analysis.timings.durations.values(index), [25, 75]) * factor
        ).tolist()
        row["label"] = f"{row['module'] or row['instruction']} · {event_label(row)}"
        spread = ", ".join(f"{key} {decimal(row[key])}" for key in ("min", "p50", "p90", "max"))
        row["hover"] = [event_label(row), row["module"], row["source"], f"{spread} {unit}"]
    return Plot(
        figures.distribution_figure(events, unit),
        title=_titled("Spread of the costliest events", analysis, method),
        caption="The box is the middle half of the occurrences; the whiskers reach the extremes.",
        height=110 + _ROW_HEIGHT * len(events),
        links=[link_to(row) for row in events],
        group="Events",
    )


def memory_plot(reader: Reader, plan: MemoryPlan) -> Plot:
    unit, divisor = byte_unit(plan.planned)
    bases = {
        arena: sum(size for other, size in plan.arenas.items() if other < arena) for arena in plan.arenas
    }
    tensors = [
        {
            **row,
            "instruction": None if row["role"] in ("input", "state") else row["first"],
            "kind": row["role"],
            "start": row["first"] - 0.5,
            "length": row["last"] - row["first"] + 1,
            "middle": (bases.get(row["arena"], 0) + row["offset"] + row["bytes"] / 2) / divisor,
            "size": row["bytes"] / divisor,
            "label": row["module"] or ("" if row["name"] == "DELEGATE_CALL" else row["name"]),
            "hover": [
                row["name"],
                row["module"],
                f"{row['dtype']} {row['sizes']}, {byte_size(row['bytes'])}",
            ],
        }
        for row in tables.memory_rows(reader.analysis)
        if row["method"] == plan.method and row["bytes"]
    ]
    tensors, cut = _largest(tensors, "size")
    return Plot(
        figures.memory_figure(tensors, [size / divisor for size in plan.live], plan.planned / divisor, unit),
        title=f"Memory plan of {plan.method}",
        caption=f"{byte_size(plan.planned)} planned; at most {byte_size(plan.peak)} in use, at instruction "
        f"{plan.peak_instruction}. Each block is a tensor. Weights and what a delegate allocates are not "
        f"in the plan.{cut}",
        height=380,
        links=[link_to(row) for row in tensors],
        group="Memory",
    )


def comparison_plot(reader: Reader, comparison: TimeComparison) -> Plot:
    unit = reader.unit
    parts = reader.rows(sorted(comparison.rows, key=lambda row: -abs(row["change"]))[:_MAX_ROWS])
    for row in parts:
        named = comparison.by == "node" and row["module"]
        row["label"] = f"{row['module']} · {row['name']}" if named else row["name"]
        times = f"{decimal(row['baseline_p50'])} to {decimal(row['p50'])} {unit}, {row['verdict']}"
        row["hover"] = [row["label"], row["source"], times]
    return Plot(
        figures.comparison_figure(parts, unit),
        title="Largest changes",
        height=110 + (_ROW_HEIGHT + 6) * len(parts),
        links=[link_to(row) for row in parts],
    )


def error_plot(reader: Reader, rows: Sequence[Row]) -> Plot:
    unit = reader.unit
    measured = [row for row in reader.rows(rows) if row["own_rel_l2"] is not None]
    # A result that is not finite has an infinite error, which goes on top.
    ceiling = 10 * max([1.0, *(row["own_rel_l2"] for row in measured if math.isfinite(row["own_rel_l2"]))])
    points = [
        {
            **row,
            "time": row["p50"],
            "error": min(row["own_rel_l2"], ceiling),
            "kind": "culprit" if row["culprit"] else "kernel" if row["backend"] == "portable" else "delegate",
            "hover": [
                *(row["op"], row["module"], row["source"]),
                f"{decimal(row['p50'])} {unit}, own error {row['own_rel_l2']:.1e}",
            ],
        }
        for row in measured
    ]
    return Plot(
        figures.time_against_error_figure(points, unit),
        title="Time against error",
        caption="One point for each instruction that logged a tensor. The upper right is slow and inexact.",
        height=360,
        links=[link_to(row) for row in points],
        group="Time and error",
    )
