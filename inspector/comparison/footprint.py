"""What two programs say without a run: their size, planned memory, delegation and kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.comparison import result
from inspector.comparison.builds import Build
from inspector.comparison.result import Aspect, largest_changes, status_of
from inspector.comparison.statuses import BETTER, CHANGED, SAME, WORSE
from inspector.findings import Finding, SourceLine, fault, place, remark, warning
from inspector.formats.program import Instruction, Plan
from inspector.profile.alignment import Renames
from inspector.profile.memory import dynamic_bound, memory_plan
from inspector.profile.places import Place, map_method
from inspector.profile.sizes.claims import WEIGHT
from inspector.profile.totals import MODEL_LABEL

Amounts = Counter[tuple[str, str | None]]


def size_aspect(new: Build, old: Build, renames: Renames, percent: float) -> Aspect:
    ours, theirs = new.sizes, old.sizes
    is_named = bool(new.methods and old.methods)
    parts = _changes(_bytes_by_module(ours.rows, is_named), _bytes_by_module(theirs.rows, is_named), renames)
    status, findings = status_of(ours.total, theirs.total, percent), []
    if status == WORSE:
        findings.append(_growth(remark("the_file"), ours.total, theirs.total, percent, parts))
    known = {(each.code, each.names) for each in theirs.findings}
    findings += [each for each in ours.findings if (each.code, each.names) not in known]
    return Aspect(result.SIZE, None, theirs.total, ours.total, status, tuple(findings), parts)


def _bytes_by_module(rows: Sequence[Mapping[str, Any]], is_named: bool) -> Amounts:
    amounts: Amounts = Counter()
    for row in rows:
        if is_named and row["module"] is not None:
            amounts[row["module"] or MODEL_LABEL, row["source"]] += row["bytes"]
        else:
            amounts[f"({row['dtype']} weights)" if row["kind"] == WEIGHT else f"({row['kind']})", None] += (
                row["bytes"]
            )
    return amounts


def memory_aspect(new: Build, old: Build, method: str, renames: Renames, percent: float) -> Aspect:
    ours, theirs = (sum(each.plans[method].arena_sizes[1:]) for each in (new, old))
    is_named = method in new.methods and method in old.methods
    parts = _changes(_bytes_at_peak(new, method, is_named), _bytes_at_peak(old, method, is_named), renames)
    status, findings = status_of(ours, theirs, percent), []
    if status == WORSE:
        findings.append(_growth(remark("the_memory", method=method), ours, theirs, percent, parts))
        findings += filter(None, [dynamic_bound(new.plans[method], new.files)])
    return Aspect(
        result.MEMORY, method, theirs, ours, status, tuple(findings), parts if ours != theirs else ()
    )


def _bytes_at_peak(build: Build, method: str, is_named: bool) -> Amounts:
    known = build.methods[method] if is_named else None
    counts = {index: each.output_count for index, each in known.maps.delegates.items()} if known else {}
    plan, places = memory_plan(build.plans[method], counts), map_method(known, build.plans[method], {}).places
    peak, amounts = plan.peak_instruction, Amounts()
    for life in (each for each in plan.lifetimes if each.is_live(peak)):
        made = places.get(-1 if life.producer is None else life.producer, Place())
        amounts[made.module or made.op or f"({life.role})", made.source] += life.size
    return amounts


def _changes(new: Amounts, old: Amounts, renames: Renames) -> tuple[dict[str, Any], ...]:
    renamed = Amounts()
    for (name, source), amount in old.items():
        renamed[renames.modules.get(name, name), source] += amount
    return largest_changes(new, renamed)


def _growth(what: Finding, new: int, old: int, percent: float, parts: Sequence[Mapping[str, Any]]) -> Finding:
    grown = max(parts, key=lambda each: each["new"] - each["old"], default=None)
    where = (remark("mostly_in", place=place(grown["name"], None, grown["source"])),) if grown else ()
    if not old:
        return fault("grew_from_nothing", None, what=what, size=new, where=where)
    return fault("grew", None, what=what, growth=new / old - 1, limit=percent / 100, where=where)


def delegation_aspect(new: Build, old: Build, method: str, moved: Sequence[Finding]) -> Aspect:
    """Counts the kernel calls outside delegates. `moved` names the layers with another backend."""
    plans = new.plans[method], old.plans[method]
    ours, theirs = (len(_calls(plan, "kernel")) for plan in plans)
    partitions = [Counter(call.name for call in _calls(plan, "delegate")) for plan in plans]
    if not any(partitions) or (ours == theirs and partitions[0] == partitions[1] and not moved):
        return Aspect(result.DELEGATION, method, theirs, ours, SAME)
    finding = remark(
        "delegation_changed",
        method=method,
        old=theirs,
        new=ours,
        old_partitions=partitions[1].total(),
        new_partitions=partitions[0].total(),
        where=(remark("layers_moved", places=tuple(moved)),) if moved else (),
    )
    status = WORSE if ours > theirs else BETTER if ours < theirs else CHANGED
    return Aspect(result.DELEGATION, method, theirs, ours, status, (finding,))


def _calls(plan: Plan, kind: str) -> list[Instruction]:
    """Every runtime has the primitive operators, and no backend takes them."""
    return [c for c in plan.instructions if c.kind == kind and not c.name.startswith("executorch_prim")]


def kernels_aspect(new: Build, old: Build) -> Aspect:
    """Counts the distinct operators and backends that the app must link."""
    ours, theirs = dict(_needed(new)), dict(_needed(old))
    added, dropped = sorted(ours.keys() - theirs.keys()), tuple(sorted(theirs.keys() - ours.keys()))
    findings = []
    if added:
        named = (remark("kernel_at", name=n, line=SourceLine(at)) if (at := ours[n]) else n for n in added)
        findings.append(warning("kernels_added", kernels=tuple(named)).about(names=added))
    if dropped:
        findings.append(remark("kernels_dropped", kernels=dropped).about(names=dropped))
    status = CHANGED if added else BETTER if dropped else SAME
    parts = largest_changes(*(dict.fromkeys(side.items(), 1) for side in (ours, theirs)))
    return Aspect(result.KERNELS, None, len(theirs), len(ours), status, tuple(findings), parts)


def _needed(build: Build) -> Iterator[tuple[str, str | None]]:
    """Each name with a line that needs it, the earliest last."""
    for name, plan in build.plans.items():
        places = map_method(build.methods.get(name), plan, {}).places
        linked = {*_calls(plan, "kernel"), *_calls(plan, "delegate")}
        for index, call in reversed(list(enumerate(plan.instructions))):
            if call in linked:
                yield call.name, places[index].source
