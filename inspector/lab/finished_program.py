"""A `.pte` with its record, as an exporter left them. Capturing it only runs and traces it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from inspector.api.load import load
from inspector.api.result import view_of
from inspector.api.run import Run
from inspector.api.session import Session
from inspector.diff.input_sources import bound, samples_of
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etrecord import is_record
from inspector.formats.source import Source, open_source
from inspector.lab.generate import with_first_position
from inspector.lab.lower import Artifact, Lowered
from inspector.replay.calls import GraphSignatures, read_calls
from inspector.stages.names import method_named


def is_finished(model: Any) -> bool:
    parts = model if isinstance(model, list | tuple) else [model]
    return isinstance(model, Run) or (bool(parts) and all(isinstance(p, str | os.PathLike) for p in parts))


def open_finished(model: Any, inputs: Any) -> tuple[Lowered, list[CapturedRun]]:
    """`model` is a `Run`, a folder, the files, or a `.pte` beside its record."""
    session = view_of(model if isinstance(model, Run) else load(*_with_record(model))).subject
    files, record = session.files, session.record
    if files.program_source is None:
        raise InspectorError(
            f"There is no program beside {record.name}. Add the .pte that was written with it."
        )
    data = {each.source.file_name: _artifact(each.source) for each in files.data_files}
    return Lowered(_artifact(files.program_source), _artifact(record.source), data), _runs(session, inputs)


def _with_record(model: Any) -> list[Any]:
    if isinstance(model, list | tuple):
        return list(model)
    path = Path(model).expanduser()
    beside = (each for each in sorted(path.parent.iterdir()) if each.is_file()) if path.is_file() else ()
    return [path, *(each for each in beside if each != path and is_record(open_source(each)))]


def _artifact(source: Source) -> Artifact:
    return source.path or bytes(source.data)


def _runs(session: Session, inputs: Any) -> list[CapturedRun]:
    graphs = {name: method.program for name, method in session.methods.items()}
    calls = list(read_calls(inputs, GraphSignatures(graphs)))
    runs = []
    for call in calls or samples_of(session.files, method_named(session.methods, None), ())[:1]:
        method = method_named(session.methods, call.method)
        values = bound(with_first_position(call, method.program), method.program, session.record.name)
        runs.append(CapturedRun(method.name, tuple(values[each.name] for each in method.program.user_inputs)))
    return runs
