"""What a comparison, a check or an error found, as data. Only `views/wording` turns a finding into words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import Any

MATCH, DIVERGED, INCONCLUSIVE = "match", "diverged", "inconclusive"
FINDING_COLUMNS = ("code", "cause", "text", "rows", "aten_nodes", "names", "phase", "source", "remedy")


class Cause(str, Enum):
    OPERATOR = "operator"
    CONSTANT = "constant"
    INPUT = "input"
    MEMORY = "memory"
    STATE = "state"
    EXPORT = "export"
    QUANTIZATION = "quantization"
    FILES = "files"
    # ExecuTorch or the backend cannot take this operator, or not with this dtype, shape or layout.
    UNSUPPORTED = "unsupported"
    # The runtime that ran lacks a kernel or a backend that exists.
    BUILD = "build"


class Phase(str, Enum):
    """The steps from a model to a run, in order."""

    EXPORT = "export"
    QUANTIZE = "quantize"
    LOWER = "lower"
    LOAD = "load"
    RUN = "run"


class Severity(IntEnum):
    """The most important comes first."""

    FAULT = 0  # Makes the verdict `diverged`.
    DOUBT = 1  # Keeps the verdict from `match`.
    WARNING = 2  # Leaves the verdict as it is, and stands in the headline.
    REMARK = 3
    ROUTINE = 4  # True of most runs, so it is shown on request.


@dataclass(frozen=True)
class Value:
    """A number that a tensor holds. A report without tensors leaves it out."""

    number: float


@dataclass(frozen=True)
class FilePath:
    """A report without source leaves it out."""

    path: str


@dataclass(frozen=True)
class SourceLine:
    """`file:line`. A report without source leaves it out."""

    location: str


@dataclass(frozen=True)
class Quoted:
    """Text from another library or the user's code, which may hold paths and values of any kind."""

    text: str


@dataclass(frozen=True)
class Message:
    """Whole sentences of our own, which are shown as they are."""

    text: str


@dataclass(frozen=True)
class Finding:
    """`code` names a template in `views/wording`, and `data` fills it.

    A datum is a name, a count, a relative error, one of the types above, another finding, or a tuple of
    those. Findings are equal when they say the same.
    """

    code: str
    data: tuple[tuple[str, Any], ...] = ()
    severity: Severity = Severity.REMARK
    cause: Cause | None = None
    rows: tuple[int, ...] = ()
    aten_nodes: tuple[str, ...] = ()
    # The weights, inputs, buffers or files concerned.
    names: tuple[str | FilePath, ...] = ()
    # The step at which the model fails, or would fail.
    phase: Phase | None = None
    # The user's line, as `file:line`.
    source: str | None = None
    # The code of a second template, which the same data fills. Two more data belong to a remedy:
    # `lines`, the code that the user's script needs, and `tried`, which is 1 if it was tried and worked.
    remedy: str | None = None

    def __getitem__(self, key: str) -> Any:
        return dict(self.data)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return dict(self.data).get(key, default)

    def at(self, phase: Phase | None = None, source: str | None = None) -> Finding:
        """The same finding, in this phase and at this line. What is not given stays."""
        return replace(self, phase=phase or self.phase, source=source or self.source)

    def with_remedy(self, code: str, /, **data: Any) -> Finding:
        return replace(self.saying(**data), remedy=code)

    def saying(self, **data: Any) -> Finding:
        """The same finding with more data."""
        return replace(self, data=tuple((dict(self.data) | data).items()))

    def about(
        self, *, rows: Iterable[int] = (), aten_nodes: Iterable[str] = (), names: Iterable[Any] = ()
    ) -> Finding:
        """The same finding, which also concerns these."""
        return replace(
            self,
            rows=tuple(dict.fromkeys((*self.rows, *rows))),
            aten_nodes=tuple(dict.fromkeys((*self.aten_nodes, *aten_nodes))),
            names=tuple(dict.fromkeys((*self.names, *names))),
        )


def remark(code: str, /, **data: Any) -> Finding:
    return Finding(code, tuple(data.items()))


def routine(code: str, /, **data: Any) -> Finding:
    return Finding(code, tuple(data.items()), Severity.ROUTINE)


def warning(code: str, cause: Cause | None = None, /, **data: Any) -> Finding:
    return Finding(code, tuple(data.items()), Severity.WARNING, cause)


def doubt(code: str, cause: Cause | None = None, /, **data: Any) -> Finding:
    return Finding(code, tuple(data.items()), Severity.DOUBT, cause)


def fault(code: str, cause: Cause | None, /, **data: Any) -> Finding:
    return Finding(code, tuple(data.items()), Severity.FAULT, cause)


def place_parts(module: str | None, op: str | None, source: str | None) -> tuple[Any, ...]:
    return tuple(filter(None, (module, op, source and SourceLine(source)))) or (remark("unknown_node"),)


def place(module: str | None, op: str | None, source: str | None) -> Finding:
    """Tells the user which node is meant."""
    name, *details = place_parts(module, op, source)
    return remark("detailed_place" if details else "place", name=name, details=tuple(details))


def source_of(datum: Any) -> str | None:
    """A finding's own line, or else the first that its data name."""
    if isinstance(datum, Finding):
        return datum.source or source_of(tuple(value for _, value in datum.data))
    if isinstance(datum, tuple):
        return next(filter(None, map(source_of, datum)), None)
    return datum.location if isinstance(datum, SourceLine) else None


def ranked(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The most important first. Those that say the same become one."""
    merged: dict[tuple[Any, ...], Finding] = {}
    for each in findings:
        key = each.code, each.data, each.source
        merged[key] = merged.get(key, each).about(
            rows=each.rows, aten_nodes=each.aten_nodes, names=each.names
        )
    return tuple(sorted(merged.values(), key=lambda each: each.severity))


def merged_by_line(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Ranked, with one finding for a line that fails in the same way in several layers."""
    first: dict[tuple[Any, ...], Finding] = {}
    for each in findings:
        key = each.code, each.source, *((each.get("op"), each.get("kernel")) if each.source else each.data)
        first[key] = first.get(key, each).about(aten_nodes=each.aten_nodes, names=each.names)
    return ranked(first.values())


def verdict_of(findings: Iterable[Finding]) -> str:
    worst = min((each.severity for each in findings), default=Severity.REMARK)
    return {Severity.FAULT: DIVERGED, Severity.DOUBT: INCONCLUSIVE}.get(worst, MATCH)
