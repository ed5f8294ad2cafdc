"""Runs the test cases of a bundle, and compares their outputs with the expected ones."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inspector.capturing.bundle import data_beside
from inspector.device.errors import RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.diff.options import Options
from inspector.errors import InspectorError
from inspector.findings import (
    DIVERGED,
    INCONCLUSIVE,
    MATCH,
    Finding,
    Quoted,
    Severity,
    doubt,
    remark,
    verdict_of,
)
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.formats.program import Plan
from inspector.formats.source import open_source
from inspector.inputs.values import flat_leaves
from inspector.mapping.lifetimes import find_lifetimes
from inspector.replay.tensors import as_value
from inspector.verdict import Grounds, weighed
from inspector.verification.outputs import CaseJudge

COLUMNS = ("method", "case", "status", "max_abs", "rel_l2", "mismatched", "reason")
_STATUSES = {MATCH: "pass", DIVERGED: "fail", INCONCLUSIVE: "unchecked"}


@dataclass(frozen=True)
class Verification:
    # A row's `reason` is a finding, or `None`.
    rows: list[dict[str, Any]]
    findings: tuple[Finding, ...]


def verified(files: Files, options: Options, device: Device) -> Verification:
    if files.program is None or files.program_source is None or not files.cases:
        names = ", ".join(name for _, name in files.names())
        raise InspectorError(
            f"There is no program with test cases in {names}. Pass a .bpte, as bundle writes."
        )
    plans = files.program.methods
    runs = [
        CapturedRun(_method(each, plans), tuple(map(as_value, flat_leaves(each.inputs))))
        for each in files.cases
    ]
    with DeviceSession(device, files.program_source.data, _data_of(files)) as session:
        results = _results(session, runs)
    # A command that never gets as far as the runtime says nothing about the program.
    never_ran = not device.keeps_state and all(
        isinstance(each, RunError) and _is_the_runner_s(each) for each in results
    )
    judge, rows, findings = CaseJudge(files, options), [], []
    for number, (case, run, result) in enumerate(zip(files.cases, runs, results, strict=True)):
        figures: dict[str, Any] = {}
        if isinstance(result, RunError):
            found: Finding | None = doubt("case_never_ran", text=Quoted(result.message))
            if not never_ran:
                record = files.record.source if files.record else None
                result.explain(files.program_source, record, _data_of(files))
                found = replace(result.found[0], severity=Severity.FAULT)
        else:
            has_state = _has_state(plans[run.method])
            found, figures = judge.outcome(case, run, result, is_fresh=not (has_state and number))
            if (
                verdict_of(filter(None, [found])) == DIVERGED
                and has_state
                and number
                and not device.keeps_state
            ):
                found = doubt("case_needs_state")
        status = _STATUSES[verdict_of(filter(None, [found]))]
        rows.append(
            dict.fromkeys(COLUMNS)
            | {"method": run.method, "case": case.index, "status": status, "reason": found}
            | figures
        )
        if found:
            about = remark("in_case", case=case.index, method=run.method, reason=(found,))
            findings.append(
                replace(about, severity=found.severity, cause=found.cause, phase=found.phase, rows=(number,))
            )
    return Verification(rows, weighed(findings, Grounds(sum(row["status"] != "unchecked" for row in rows))))


def _is_the_runner_s(error: RunError) -> bool:
    return error.kind == "run error" and not error.operator


def _has_state(plan: Plan) -> bool:
    return any(each.role == "state" for each in find_lifetimes(plan, {}))


def _results(session: DeviceSession, runs: Sequence[CapturedRun]) -> list[list[Any] | RunError]:
    """A bundle expects the inputs that a method wrote to among its outputs."""
    results: list[list[Any] | RunError] = []
    if session.device.keeps_state and len(runs) > 1:
        with contextlib.suppress(RunError):
            return list(session.run(runs, with_mutated_inputs=True))
    # One by one, so that a case that does not run leaves the others their verdict.
    earlier: list[CapturedRun] = []
    for run in runs:
        try:
            results.append(session.run([*earlier, run], with_mutated_inputs=True)[-1])
            earlier += [run] if session.device.keeps_state else []
        except RunError as error:
            results.append(error)
    return results


def _data_of(files: Files) -> list[memoryview]:
    if files.data_files:
        return [each.source.data for each in files.data_files]
    if files.bundle and (beside := data_beside(files.bundle.name)).is_file():
        return [open_source(beside).data]
    plans = files.program.methods.values() if files.program else ()
    if any(getattr(each, "external", False) for plan in plans for each in plan.values):
        raise InspectorError("The program keeps its weights in a .ptd, which is missing. Pass that file too.")
    return []


def _method(case: Case, plans: Mapping[str, Plan]) -> str:
    return case.method or ("forward" if "forward" in plans else next(iter(plans)))
