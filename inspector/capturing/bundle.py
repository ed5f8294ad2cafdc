"""Writes a bundled program: the lowered model, with test cases from PyTorch."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from inspector.device.layouts import laid_out
from inspector.errors import InspectorError
from inspector.formats.cases import Case
from inspector.formats.program import read_program
from inspector.formats.source import open_source
from inspector.lowering.calls import converted, leaves_of
from inspector.lowering.keep_off import check_kept_off
from inspector.lowering.lower import Artifact, data_files, recorded
from inspector.lowering.prepare import Prepared, explained, prepare, split_options
from inspector.lowering.quiet import quietly
from inspector.storage.output import write_whole
from inspector.storage.own_folder import OwnFolder, saved


def write_bundle(
    model: Any,
    inputs: Any,
    options: Mapping[str, Any],
    out: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None,
) -> Path:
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
        target.write(contents, {"format": "etinspect.cases", "format_version": 1})
    data = data_files(manager)
    for name, weights in data.items():
        write_whole(data_beside(out) if len(data) == 1 else f"{out}.{name}", weights)
    return write_whole(out, content)


def data_beside(bundle_path: str | os.PathLike[str]) -> Path:
    """A `.bpte` has no room for a `.ptd`. This name cannot be that of a `.pte`'s own."""
    return Path(f"{os.fspath(bundle_path)}.ptd")


def _model_files(manager: Any, prepared: Prepared) -> dict[str, Artifact]:
    lowered = recorded(manager, prepared.programs, float_programs=prepared.float_programs)
    exported = {f"{name}.pt2": saved(each, torch.export.save) for name, each in prepared.programs.items()}
    return {"model.pte": lowered.program, "model.etrecord": lowered.record, **lowered.data, **exported}


def _eager_cases(prepared: Prepared, manager: Any) -> list[Case]:
    """Runs the cases sorted by method, as the file has them, because buffers carry over between cases."""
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
        # ExecuTorch stores a tensor's whole storage, and a device ignores strides.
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
