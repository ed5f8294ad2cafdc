"""ExecuTorch's own objects, read through their attributes so that it need not be imported here."""

from __future__ import annotations

import io
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.cases import Case
from inspector.formats.source import Source


def is_executorch_object(given: object) -> bool:
    return any(kind.__module__.startswith("executorch.") for kind in type(given).__mro__)


def serialize(given: Any) -> tuple[list[Source], list[Case]]:
    """The files that an `ETRecord`, a program manager or a `BundledProgram` stands for."""
    label = f"the given {type(given).__name__}"
    if hasattr(given, "method_test_suites"):
        cases = [
            Case(suite.method_name, index, tuple(case.inputs), tuple(case.expected_outputs) or None, label)
            for suite in given.method_test_suites
            for index, case in enumerate(suite.test_cases)
        ]
        manager = given.executorch_program
        return (serialize(manager)[0] if manager is not None else []), cases
    if hasattr(given, "edge_dialect_program"):
        return [_saved(given, label)], []
    if hasattr(given, "buffer"):
        program = Source(label, memoryview(given.buffer))
        try:
            record = given.get_etrecord()
        except (RuntimeError, AttributeError):
            return [program], []
        return [program, _saved(record, f"the record of {label}")], []
    raise InspectorError(
        f"Cannot load {label}. Pass an ETRecord, a BundledProgram, or what to_executorch() returns."
    )


def _saved(record: Any, label: str) -> Source:
    content = io.BytesIO()
    try:
        record.save(content)
    except RuntimeError as error:
        raise InspectorError(
            f"ExecuTorch cannot save {label}: {error}. Call to_executorch() first."
        ) from error
    return Source(label, content.getbuffer())
