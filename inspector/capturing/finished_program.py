"""A `.pte` with its record, as an exporter left them. Capturing it only runs and traces it."""

from __future__ import annotations

from typing import Any

from inspector.device.generate import with_first_position
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.files import Files
from inspector.formats.source import Source
from inspector.inputs.calls import GraphSignatures, read_calls
from inspector.inputs.sources import bound, samples_of
from inspector.lowering.lower import Artifact, Lowered
from inspector.mapping.method import methods_of
from inspector.stages.names import method_named


def open_finished(files: Files, inputs: Any) -> tuple[Lowered, list[CapturedRun]]:
    record = files.required_record
    if files.program_source is None:
        raise InspectorError(
            f"There is no program beside {record.name}. Add the .pte that was written with it."
        )
    data = {each.source.file_name: _artifact(each.source) for each in files.data_files}
    # The program is the same, so what was changed to make it still holds.
    repairs = files.captured.repairs if files.captured else ()
    lowered = Lowered(_artifact(files.program_source), _artifact(record.source), data, repairs=repairs)
    return lowered, _runs(files, inputs)


def _artifact(source: Source) -> Artifact:
    return source.path or bytes(source.data)


def _runs(files: Files, inputs: Any) -> list[CapturedRun]:
    record = files.required_record
    methods = methods_of(record, files.program, files.reports)
    graphs = {name: method.program for name, method in methods.items()}
    calls = list(read_calls(inputs, GraphSignatures(graphs)))
    runs = []
    for call in calls or samples_of(files, method_named(methods, None), ())[:1]:
        method = method_named(methods, call.method)
        values = bound(with_first_position(call, method.program), method.program, record.name)
        runs.append(CapturedRun(method.name, tuple(values[each.name] for each in method.program.user_inputs)))
    return runs
