"""Test cases: which one each run was, and whether it gave the expected outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from inspector.diff.options import Options
from inspector.diff.result import CaseRow, Row
from inspector.diff.run_checker import CheckedRun
from inspector.findings import INCONCLUSIVE, verdict_of
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.inputs.sources import cases_of, same_inputs
from inspector.inputs.values import InputMismatchError, bind_inputs, flat_leaves
from inspector.numerics.outputs import Agreement, agreement
from inspector.replay.tensors import as_value

_ORDER = {"fail": 0, "unchecked": 1, "pass": 2, "not run": 3}


def expected_outputs(case: Case) -> list[Any]:
    return [as_value(each) for each in flat_leaves(case.expected) if each is not None]


def case_of(files: Files, run: CheckedRun) -> Case | None:
    if run.candidate is not None and run.candidate.case is not None:
        return run.candidate.case
    method = run.paired.method
    for case in cases_of(files, method) if verdict_of(run.findings) != INCONCLUSIVE else ():
        try:
            if same_inputs(bind_inputs(method.program, case.inputs), run.start.reference):
                return case
        except InputMismatchError:
            continue
    return None


def check_case(
    case: Case, run: CheckedRun, rows: Sequence[Row], first_row: int, options: Options
) -> tuple[CaseRow, Agreement | None]:
    """The case's row, and how well the reference itself gives the expected outputs."""
    paired = run.paired
    device, reference = (
        agreement(outputs, expected_outputs(case), options.rtol, options.atol)
        for outputs in (run.device_outputs, run.reference_outputs)
    )
    judged = [(row.own_rel_l2, n) for n, row in enumerate(rows, first_row) if row.own_rel_l2 is not None]
    worst_error, worst_row = max(judged, default=(None, None))
    row = CaseRow(
        paired.method.name,
        case.index,
        run.number,
        "unchecked",
        worst_own_rel_l2=worst_error,
        worst_row=worst_row,
    )
    if paired.failed_at is not None:
        row = replace(row, status="fail")
    elif device is not None:
        row = replace(row, status="fail" if device.mismatched else "pass", **asdict(device))
    return row, reference


def with_cases_not_run(rows: list[CaseRow], files: Files, default_method: str) -> list[CaseRow]:
    """All cases, the worst first."""
    seen = {(row.method, row.case) for row in rows} | {(None, row.case) for row in rows}
    absent = [
        CaseRow(c.method or default_method, c.index, None, "not run")
        for c in files.cases
        if (c.method, c.index) not in seen
    ]
    return sorted([*rows, *absent], key=lambda row: (_ORDER[row.status], -(row.rel_l2 or 0)))
