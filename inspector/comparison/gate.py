"""Compares two builds in every aspect, and reaches one verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from inspector.comparison import footprint
from inspector.comparison.builds import Build, runs_for
from inspector.comparison.edits import BACKEND, QUANTIZATION, WEIGHT, LayerEdit, edits_between
from inspector.comparison.outputs import OutputChange, OutputJudge
from inspector.comparison.renames import renames_between
from inspector.comparison.result import ASPECTS, MEMORY, OUTPUTS, SIZE, TIME, Aspect, BuildChange, Thresholds
from inspector.comparison.statuses import CHANGED, SAME, UNKNOWN
from inspector.comparison.tensors import logged_outputs
from inspector.comparison.times import measured_time, stored_times
from inspector.device.errors import DeviceError, RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError
from inspector.findings import Cause, Finding, Quoted, Severity, doubt, fault, remark, warning
from inspector.formats.captured_runs import CapturedRun
from inspector.profile.comparison import is_same_program
from inspector.verdict import Grounds, weighed

Edits = Mapping[str, Sequence[LayerEdit]]
_CAUSES = {WEIGHT: Cause.CONSTANT, QUANTIZATION: Cause.QUANTIZATION}


def compare_builds(new: Build, old: Build, inputs: Any, device: Device, limits: Thresholds) -> BuildChange:
    is_same = is_same_program(new.files, old.files)
    if new.plans and old.plans:
        methods = [name for name in new.plans if name in old.plans]
    else:
        methods = [name for name in new.methods if name in old.methods]
    edits = {name: _edits_of(new, old, name) for name in methods}
    if is_same:
        aspects = [Aspect(OUTPUTS, name, 0.0, 0.0, SAME, _without_effect(edits[name])) for name in methods]
        aspects += [Aspect(TIME, name, None, None, SAME, (remark("same_program"),)) for name in methods]
    elif new.plans and old.plans:
        aspects = _run_or_stored(new, old, runs_for(new, old, inputs), edits, device, limits)
    else:
        lacking = doubt("side_lacks_program")
        aspects = _stored(new, old, edits, limits)
        aspects += [Aspect(each, None, None, None, UNKNOWN, (lacking,)) for each in (SIZE, MEMORY)]
    if new.plans and old.plans:
        aspects += _of_programs(new, old, methods, edits, limits)
    aspects.sort(key=lambda each: ASPECTS.index(each.aspect))
    findings = [found.about(rows=[at]) for at, each in enumerate(aspects) for found in each.findings]
    judged = sum(each.aspect == OUTPUTS and each.status != UNKNOWN for each in aspects)
    every_edit = tuple(edit for each in edits.values() for edit in each)
    return BuildChange(new, old, limits, tuple(aspects), every_edit, weighed(findings, Grounds(judged)))


def _edits_of(new: Build, old: Build, method: str) -> list[LayerEdit]:
    from_record = method in new.methods and method in old.methods
    return edits_between(method, *(each.layers(method, from_record=from_record) for each in (new, old)))


def _of_programs(
    new: Build, old: Build, methods: Sequence[str], edits: Edits, limits: Thresholds
) -> Iterator[Aspect]:
    for name in (name for name in old.plans if name not in new.plans):
        yield Aspect(OUTPUTS, name, None, None, CHANGED, (fault("method_removed", None, method=name),))
    added = tuple(warning("method_added", method=name) for name in new.plans if name not in old.plans)
    renames = renames_between(new.methods, old.methods)
    size = footprint.size_aspect(new, old, renames, limits.max_size)
    yield replace(size, findings=(*size.findings, *added))
    for name in (name for name in methods if new.plans[name].instructions or old.plans[name].instructions):
        moved = [each.place for each in edits.get(name, ()) if each.change == BACKEND]
        yield footprint.memory_aspect(new, old, name, renames, limits.max_memory)
        yield footprint.delegation_aspect(new, old, name, moved)
    yield footprint.kernels_aspect(new, old)


def _run_or_stored(
    new: Build, old: Build, runs: Sequence[CapturedRun], edits: Edits, device: Device, limits: Thresholds
) -> list[Aspect]:
    reason = doubt("no_inputs_to_compare", methods=tuple(edits))
    try:
        if runs:
            with new.opened_on(device) as ours, old.opened_on(device) as theirs:
                return _by_running(new, old, (ours, theirs), runs, edits, limits)
    except DeviceError as error:
        # This machine lacks most vendors' backends. A device that the user named must work.
        if device.name != "host":
            raise
        reason = doubt("cannot_run_here", reason=Quoted(str(error).partition(". ")[0]))
    stored = _stored(new, old, edits, limits)
    return [
        replace(each, findings=(reason, *each.findings)) if each.status == UNKNOWN else each
        for each in stored
    ]


def _by_running(
    new: Build,
    old: Build,
    sessions: tuple[DeviceSession, DeviceSession],
    runs: Sequence[CapturedRun],
    edits: Edits,
    limits: Thresholds,
) -> list[Aspect]:
    try:
        before = sessions[1].run(runs)
    except RunError as error:
        return _not_run(edits, UNKNOWN, doubt("old_does_not_run", reason=Quoted(error.message)))
    try:
        after = sessions[0].run(runs)
    except RunError as error:
        return _not_run(edits, CHANGED, fault("new_does_not_run", None, reason=Quoted(error.message)))
    ran = {run.method for run in runs}
    timed = [name for name in edits if name in ran and new.plans[name].instructions]
    aspects = []
    for name in edits:
        if name not in ran:
            aspects += _not_run({name: ()}, UNKNOWN, doubt("no_inputs_to_compare", methods=(name,)))
            continue
        results = [each for each in zip(runs, after, before, strict=True) if each[0].method == name]
        aspects.append(_outputs_aspect(new, old, name, results, edits[name], limits))
        if name in timed:
            share = replace(limits, seconds=limits.seconds / len(timed))
            aspects.append(measured_time(new, old, sessions, runs, name, share))
    return aspects


def _not_run(edits: Edits, status: str, finding: Finding) -> list[Aspect]:
    return [
        *(Aspect(OUTPUTS, name, None, None, status, (finding,)) for name in edits),
        *(Aspect(TIME, name, None, None, UNKNOWN) for name in edits),
    ]


def logged_output_aspects(new: Build, old: Build, method: str | None) -> list[Aspect]:
    """The outputs alone, from two dumps with tensors."""
    aspects = []
    for name, results in logged_outputs(new.files, old.files, method).items():
        edits = _edits_of(new, old, name) if name in new.methods and name in old.methods else []
        aspects.append(_outputs_aspect(new, old, name, results, edits, Thresholds()))
    return aspects


def _stored(new: Build, old: Build, edits: Edits, limits: Thresholds) -> list[Aspect]:
    """From the dumps of earlier runs."""
    try:
        logged = logged_outputs(new.files, old.files, None)
        missing = doubt("outputs_not_logged")
    except InspectorError as error:
        are_traced = new.files.traced_dumps and old.files.traced_dumps
        logged, missing = (
            {},
            doubt("quoted", text=Quoted(str(error))) if are_traced else doubt("outputs_not_logged"),
        )
    names: list[str | None] = [*dict.fromkeys([*edits, *logged])]
    aspects = [
        _outputs_aspect(new, old, name, logged[name], edits.get(name, ()), limits)
        if name is not None and name in logged
        else Aspect(OUTPUTS, name, None, None, UNKNOWN, (missing,))
        for name in names or [None]
    ]
    return [*aspects, *stored_times(new, old, limits)]


def _outputs_aspect(
    new: Build,
    old: Build,
    method: str,
    results: Sequence[Any],
    edits: Sequence[LayerEdit],
    limits: Thresholds,
) -> Aspect:
    # Another backend should only round differently, so any other edit is the likelier cause.
    computed = [each for each in edits if each.change != BACKEND]
    # Without records, a partition that moved looks like layers that were added and removed.
    is_edited = any(each.layer.module is not None or each.change == WEIGHT for each in computed)
    change: OutputChange = OutputJudge(new, old, method, limits.max_error, is_edited).worst(results)
    findings = []
    if found := change.finding:
        first = next(iter(computed or edits), None)
        if first is None:
            found = found.saying(where=(remark("no_layer_differs"),) if change.status == CHANGED else ())
        else:
            found = found.saying(where=(remark("first_changed_layer", place=first.place, how=first.detail),))
            found = found.about(aten_nodes=filter(None, [first.layer.aten_node]))
            if found.severity is Severity.FAULT:
                found = replace(found, cause=_CAUSES.get(first.change, Cause.OPERATOR))
        findings.append(found)
    elif is_edited and limits.max_error is None:
        findings += _without_effect(computed)
    return Aspect(OUTPUTS, method, 0.0, change.error, change.status, tuple(findings))


def _without_effect(edits: Sequence[LayerEdit]) -> tuple[Finding, ...]:
    """The inputs may not reach the layer, or a backend may ignore the argument that changed."""
    return tuple(warning("edit_without_effect", place=each.place, how=each.detail) for each in edits[:1])
