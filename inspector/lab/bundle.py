"""Writes a bundled program whose expected outputs come from eager PyTorch, and verifies one."""

from __future__ import annotations

import os
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.api.load import load
from inspector.api.result import view_of
from inspector.api.tables import data_frame
from inspector.diff.cases import agreement
from inspector.diff.options import DEFAULT_ATOL, DEFAULT_RTOL, Options
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.cases import Case
from inspector.formats.files import Files
from inspector.formats.program import Plan, read_program
from inspector.formats.source import open_source
from inspector.lab.calls import converted, leaves_of
from inspector.lab.host import laid_out
from inspector.lab.isolation import DEFAULT_TIMEOUT, RunError
from inspector.lab.keep_off import check_kept_off
from inspector.lab.lower import data_files, recorded
from inspector.lab.output_grid import grid_step
from inspector.lab.own_folder import OwnFolder, saved
from inspector.lab.prepare import Prepared, explained, prepare, split_options
from inspector.lab.quiet import quietly
from inspector.lab.runners import Device, Runner
from inspector.replay.inputs import flat_leaves
from inspector.replay.tensors import as_value
from inspector.views.output import write_whole

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("method", "case", "status", "max_abs", "rel_l2", "mismatched", "reason")
# A backend may round a tie the other way than PyTorch, and later layers enlarge that step.
_STEPS_ALLOWED = 3


def bundle(
    model: Any,
    inputs: Any = None,
    *,
    out: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Path:
    """Writes the `.bpte` `out`, with a test case for each run in `inputs`.

    The model, the inputs and the options for export and lowering are those of `capture`. `folder` also
    gets the model, and each case as `input_N.pt` and `output_ref_N.pt`.
    """
    preparation, lowering = split_options("bundle", options)
    with quietly():
        prepared = prepare(model, inputs, **preparation)
        check_kept_off(lowering.partitioner, prepared.programs.values())
        with explained("Lowering"):
            manager = lowering(prepared.programs, record=folder is not None)
        if not hasattr(manager, "buffer"):
            raise InspectorError(f"lower= returned a {type(manager).__name__}. Return a program manager.")
        with explained("Saving the model"):
            # Before the cases run and change the buffers.
            contents = {} if folder is None else _model_files(manager, prepared)
        with explained("Running the model in PyTorch"):
            cases = _eager_cases(prepared, manager)
        with explained("Bundling"):
            content = bundled(manager.buffer, cases)
    if folder is not None:
        for case in cases:
            prefix = "" if len(prepared.programs) == 1 else f"{case.method}."
            contents[f"{prefix}input_{case.index}.pt"] = saved(case.inputs)
            contents[f"{prefix}output_ref_{case.index}.pt"] = saved(case.expected)
        target = OwnFolder(Path(folder).expanduser(), "cases.json", "bundle")
        target.check(contents)
        target.write(contents, {"format": "etinspect.cases", "format_version": 1})
    data = data_files(manager)
    for name, weights in data.items():
        write_whole(_data_beside(out) if len(data) == 1 else f"{out}.{name}", weights)
    return write_whole(out, content)


def _data_beside(bundle_path: str | os.PathLike[str]) -> Path:
    """A `.bpte` has no room for a `.ptd`. This name cannot be that of a `.pte`'s own."""
    return Path(f"{os.fspath(bundle_path)}.ptd")


def _model_files(manager: Any, prepared: Prepared) -> dict[str, bytes]:
    lowered = recorded(manager, prepared.programs, float_programs=prepared.float_programs)
    exported = {f"{name}.pt2": saved(each, torch.export.save) for name, each in prepared.programs.items()}
    return {"model.pte": lowered.program, "model.etrecord": lowered.record, **lowered.data, **exported}


def _eager_cases(prepared: Prepared, manager: Any) -> list[Case]:
    """In the order of the file, which sorts its methods, since a case leaves its buffers to the next."""
    modules = {
        name: each.module() if isinstance(each, ExportedProgram) else each
        for name, each in prepared.modules.items()
    }
    cases: list[Case] = []
    for call in sorted(prepared.calls, key=lambda call: call.method):
        program, ran = prepared.programs[call.method], converted(call)
        with torch.no_grad():
            leaves = pytree.tree_leaves(modules[call.method](*ran.args, **ran.kwargs))
        outputs = [each for each in leaves if each is not None]
        # A program returns the inputs that it writes to, before its outputs.
        signature = manager.exported_program(call.method).graph_signature
        after = dict(zip(signature.user_inputs, leaves_of(ran, program), strict=False))
        expected = [*(after[name] for name in signature.user_inputs_to_mutate.values()), *outputs]
        if not all(isinstance(each, torch.Tensor) for each in expected):
            raise InspectorError(
                f"A bundle holds only tensors as outputs, and {call.method!r} returns more. Wrap it."
            )
        index = sum(case.method == call.method for case in cases)
        cases.append(
            Case(call.method, index, tuple(leaves_of(call, program)), tuple(t.clone() for t in expected), "")
        )
    return cases


def bundled(program: bytes, cases: Sequence[Case]) -> bytes:
    from executorch.devtools import BundledProgram
    from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
    from executorch.devtools.bundled_program.serialize import serialize_from_bundled_program_to_flatbuffer

    plans = read_program(open_source(program)).methods
    suites: dict[str, list[Any]] = {}
    for case in cases:
        plan = plans[case.method or "forward"]
        # ExecuTorch stores a tensor's whole storage, and a device compares bytes as they lie.
        inputs, expected = (
            laid_out(plan, plan.inputs, case.inputs),
            laid_out(plan, plan.outputs, case.expected),
        )
        suites.setdefault(plan.name, []).append(MethodTestCase(inputs, expected))
    with tempfile.TemporaryDirectory() as scratch:
        path = write_whole(Path(scratch, "model.pte"), program)
        whole = BundledProgram(None, [MethodTestSuite(*each) for each in suites.items()], str(path))
        content: bytes = serialize_from_bundled_program_to_flatbuffer(whole)
    return content


def verify(
    *files: Any,
    rtol: float = DEFAULT_RTOL,
    atol: float = DEFAULT_ATOL,
    runner: Runner | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> pd.DataFrame:
    """Runs every test case of a `.bpte`, or of a folder that `bundle` wrote, and compares its outputs.

    A row's `status` is "pass", "fail", or "unchecked" where the case expects nothing.
    """
    rows = verified(files, Options(rtol=rtol, atol=atol), Device(runner, timeout))
    return data_frame(COLUMNS, rows, integers=["mismatched"])


def verified(given: Sequence[Any], options: Options, device: Device) -> list[dict[str, Any]]:
    files = view_of(load(*given)).subject.files
    if files.program is None or files.program_source is None or not files.cases:
        names = ", ".join(name for _, name in files.names())
        raise InspectorError(
            f"There is no program with test cases in {names}. Pass a .bpte, as bundle writes."
        )
    program, plans = bytes(files.program_source.data), files.program.methods
    runs = [
        CapturedRun(_method(each, plans), tuple(map(as_value, flat_leaves(each.inputs))))
        for each in files.cases
    ]
    data = _data_of(files)
    results: list[Any] = []
    if device.runner is None:
        try:
            results = device.run(program, runs, data)
        except RunError as error:
            results = [error] * (len(runs) == 1)
    # One by one, so that a case that does not run leaves the others their verdict.
    for run in runs[len(results) :]:
        earlier = [each for each, result in zip(runs, results, strict=False) if isinstance(result, list)]
        try:
            results.append(device.run(program, [*earlier * (device.runner is None), run], data)[-1])
        except RunError as error:
            results.append(error)
    is_default = (options.rtol, options.atol) == (DEFAULT_RTOL, DEFAULT_ATOL)
    steps = _grid_steps(files.cases, runs, results) if is_default else {}
    return [
        dict.fromkeys(COLUMNS)
        | {"method": run.method, "case": case.index}
        | _outcome(case, result, options, steps.get(run.method, {}))
        for case, run, result in zip(files.cases, runs, results, strict=True)
    ]


def _data_of(files: Files) -> list[memoryview]:
    if files.data_files:
        return [each.source.data for each in files.data_files]
    if files.bundle and (beside := _data_beside(files.bundle.name)).is_file():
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
    if found.mismatched and steps:
        limits = (max(options.atol, (_STEPS_ALLOWED + 0.5) * steps.get(n, 0)) for n in range(len(result)))
        each_output = [
            agreement([a], [e], options.rtol, atol)
            for a, e, atol in zip(result, _expected(case), limits, strict=False)
        ]
        if all(each and not each.mismatched for each in each_output):
            reason = f"The output is quantized, and within {_STEPS_ALLOWED} steps of the expected one."
            return {"status": "pass", **vars(found), "mismatched": 0, "reason": reason}
    return {"status": "fail" if found.mismatched else "pass", **vars(found)}
