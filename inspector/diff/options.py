"""What the user can say about a comparison."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from inspector.backends.portable import PORTABLE
from inspector.backends.record import PRECISIONS, Backend, Numerics
from inspector.diff.result import COLUMNS, Row
from inspector.errors import InspectorError
from inspector.findings import Finding, remark
from inspector.ir.graph import Node
from inspector.mapping.method import Method, computing_nodes
from inspector.numerics.tolerance import Tolerance

MetricFunction = Callable[[Any, Any], Any]
DEFAULT_RTOL, DEFAULT_ATOL = 1e-4, 1e-5


@dataclass(frozen=True)
class Options:
    method: str | Sequence[str] | None = None
    run: int | None = None
    precision: str | Mapping[str, str] | None = None
    tolerance: Tolerance | Mapping[str, Tolerance] | None = None
    metrics: Mapping[str, MetricFunction | Mapping[str, MetricFunction]] = field(default_factory=dict)
    operators: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    rtol: float = DEFAULT_RTOL
    atol: float = DEFAULT_ATOL
    stages: bool = True
    all_runs: bool = True

    def __post_init__(self) -> None:
        for name in _values(self.precision):
            if name not in PRECISIONS:
                raise InspectorError(
                    f"The precision {name!r} is unknown. Use one of: {', '.join(PRECISIONS)}."
                )
        for limit in (*_values(self.tolerance), self.rtol, self.atol):
            if not callable(limit) and not (isinstance(limit, int | float) and limit >= 0):
                raise InspectorError(f"The tolerance {limit!r} cannot be used. Pass a number of 0 or more.")
        for name in self.metrics:
            if name in COLUMNS or f"own_{name}" in COLUMNS:
                raise InspectorError(
                    f"The table already has a column {name!r}. Give the metric another name."
                )

    def numerics_of(self, backend: Backend, specs: Mapping[str, bytes] | None = None) -> Numerics:
        """A plain `precision` speaks of the delegates: portable kernels compute in the tensor's own dtype."""
        if isinstance(self.precision, Mapping):
            declared = self.precision.get(backend.identifier)
        else:
            declared = None if backend.identifier == PORTABLE else self.precision
        precision = declared or (None if specs is None else backend.precision_in(specs))
        if not precision:
            return backend.numerics
        return replace(backend.numerics, precision=precision, narrower=(), may_pick=None)


def _values(setting: Any) -> list[Any]:
    return list(setting.values()) if isinstance(setting, Mapping) else [] if setting is None else [setting]


def select(setting: Any, names: Sequence[str]) -> Any:
    """The value of the last pattern that matches one of a row's operators, modules or backend."""
    if not isinstance(setting, Mapping):
        return setting
    matching = [value for pattern, value in setting.items() if matches(pattern, names)]
    return matching[-1] if matching else None


def matches(pattern: str, names: Sequence[str]) -> bool:
    return any(
        name == pattern or fnmatchcase(name, pattern) or name.startswith(pattern + ".") for name in names
    )


def names_of(method: Method, nodes: Sequence[Node], backend: str) -> list[str]:
    """All that a pattern can match for a row."""
    origins = [method.origins[node] for node in computing_nodes(nodes)]
    ops = [name for origin in origins for name in (origin.aten_op, origin.aten_op.partition(".")[2])]
    return [*ops, *(origin.module for origin in origins), backend]


def idle_patterns(options: Options, methods: Mapping[str, Method], rows: Sequence[Row]) -> list[Finding]:
    """A remark for each pattern that matches no row, which is likely a typing error."""
    settings = (options.tolerance, *options.metrics.values())
    patterns = [pattern for setting in settings if isinstance(setting, Mapping) for pattern in setting]
    names = (
        list({n for row in rows for n in names_of(methods[row.method], row.nodes, row.backend)})
        if patterns
        else []
    )
    return [remark("idle_pattern", pattern=each) for each in patterns if not matches(each, names)]
