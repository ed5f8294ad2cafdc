"""Findings as plain lists, dictionaries and numbers, for a file to keep."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

from inspector.findings import Cause, FilePath, Finding, Message, Phase, Quoted, Severity, SourceLine, Value
from inspector.views.wording import Wording

# Each has one field, of this type.
_MARKED: dict[Any, type] = {Value: float, FilePath: str, SourceLine: str, Quoted: str, Message: str}


def stored_findings(findings: Iterable[Finding]) -> list[Any]:
    return [_stored(each) for each in findings]


def read_findings(stored: Any) -> tuple[Finding, ...]:
    """Leaves out each that this release cannot put into words: a newer one's, or a damaged one."""
    found = []
    for each in stored if isinstance(stored, list) else ():
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            finding = _finding(each)
            for wording in (Wording(), Wording(values=False, source=False)):
                wording.with_code(finding)
                wording.fields(finding)
            found.append(finding)
    return tuple(found)


def _stored(datum: Any) -> Any:
    if isinstance(datum, Finding):
        return {
            "code": datum.code,
            "data": {key: _stored(value) for key, value in datum.data},
            "severity": datum.severity.name,
            "cause": datum.cause and datum.cause.value,
            "aten_nodes": list(datum.aten_nodes),
            "names": _stored(datum.names),
            "phase": datum.phase and datum.phase.value,
            "source": datum.source,
            "remedy": datum.remedy,
        }
    if type(datum) in _MARKED:
        return {"marked": type(datum).__name__, "content": astuple(datum)[0]}
    return list(map(_stored, datum)) if isinstance(datum, tuple) else datum


def _finding(stored: Any) -> Finding:
    return Finding(
        stored["code"],
        tuple((str(key), _datum(value)) for key, value in stored["data"].items()),
        Severity[stored["severity"]],
        Cause(stored["cause"]) if stored["cause"] else None,
        aten_nodes=tuple(map(str, stored["aten_nodes"])),
        names=tuple(map(_datum, stored["names"])),
        phase=Phase(stored["phase"]) if stored["phase"] else None,
        source=str(stored["source"]) if stored["source"] else None,
        remedy=stored["remedy"],
    )


def _datum(stored: Any) -> Any:
    if isinstance(stored, dict) and "marked" in stored:
        kind = {each.__name__: each for each in _MARKED}[stored["marked"]]
        return kind(_MARKED[kind](stored["content"]))
    if isinstance(stored, dict):
        return _finding(stored)
    if isinstance(stored, list):
        return tuple(map(_datum, stored))
    if isinstance(stored, str | int | float | None):
        return stored
    raise TypeError(stored)
