"""Runs the test cases of a bundle, and compares their outputs with the expected ones."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from inspector.capturing.bundle import data_beside
from inspector.device.errors import RunError
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, Options
from inspector.diff.runs.cases import agreement
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.formats.program import Plan
from inspector.formats.source import open_source
from inspector.inputs.values import flat_leaves
from inspector.replay.tensors import as_value
from inspector.verification.output_grid import grid_step

COLUMNS = ("method", "case", "status", "max_abs", "rel_l2", "mismatched", "reason")
# A backend may round a tie the other way than PyTorch, and later layers enlarge that step.
# Outputs are accepted up to the first number of steps. Up to the second, they are too close to call.
_STEPS_ACCEPTED, _STEPS_IN_DOUBT = 3, 8


def verified(files: Files, options: Options, device: Device) -> list[dict[str, Any]]:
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
    is_default = (options.rtol, options.atol) == (DEFAULT_RTOL, DEFAULT_ATOL)
    steps = _grid_steps(files.cases, runs, results) if is_default else {}
    return [
        dict.fromkeys(COLUMNS)
        | {"method": run.method, "case": case.index}
        | _outcome(case, result, options, steps.get(run.method, {}))
        for case, run, result in zip(files.cases, runs, results, strict=True)
    ]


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


def _expected(case: Case) -> list[Any]:
    return [as_value(each) for each in flat_leaves(case.expected) if each is not None]


def _grid_steps(
    cases: Sequence[Case], runs: Sequence[CapturedRun], results: Sequence[Any]
) -> dict[str, dict[int, float]]:
    """By method and position, the scale of each output whose actual and expected values are quantized."""
    seen: dict[tuple[str, int], list[torch.Tensor]] = defaultdict(list)
    for case, run, result in zip(cases, runs, results, strict=True):
        for outputs in (_expected(case), result) if isinstance(result, list) else ():
            for position, each in enumerate(outputs):
                seen[run.method, position] += [each] if isinstance(each, torch.Tensor) else []
    steps: dict[str, dict[int, float]] = defaultdict(dict)
    for (method, position), tensors in seen.items():
        if tensors and (step := grid_step(tensors)):
            steps[method][position] = step
    return steps


def _method(case: Case, plans: Mapping[str, Plan]) -> str:
    return case.method or ("forward" if "forward" in plans else next(iter(plans)))


def _outcome(
    case: Case, result: list[Any] | RunError, options: Options, steps: Mapping[int, float]
) -> dict[str, Any]:
    if isinstance(result, RunError):
        return {"status": "fail", "reason": str(result)}
    if case.expected is None or not flat_leaves(case.expected):
        return {"status": "unchecked", "reason": "The case has no expected outputs."}
    found = agreement(result, case.expected, options.rtol, options.atol)
    if found is None:
        return {"status": "fail", "reason": "The outputs differ from the expected ones in number or shape."}

    def is_within(count: int) -> bool:
        limits = (max(options.atol, (count + 0.5) * steps.get(n, 0)) for n in range(len(result)))
        outputs = zip(result, _expected(case), limits, strict=False)
        each_output = (agreement([actual], [wanted], options.rtol, atol) for actual, wanted, atol in outputs)
        return all(each and not each.mismatched for each in each_output)

    if found.mismatched and steps and is_within(_STEPS_ACCEPTED):
        reason = f"The output is quantized, and within {_STEPS_ACCEPTED} steps of the expected one."
        return {"status": "pass", **vars(found), "mismatched": 0, "reason": reason}
    if found.mismatched and steps and is_within(_STEPS_IN_DOUBT):
        reason = (
            f"The output is quantized, and off by more than {_STEPS_ACCEPTED} steps. In a deep model "
            "rounding can do that. Run a diff to tell, or give a tolerance."
        )
        return {"status": "unchecked", **vars(found), "reason": reason}
    return {"status": "fail" if found.mismatched else "pass", **vars(found)}
