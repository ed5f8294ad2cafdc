"""All that the explorer shows, in plain records."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from inspector_widgets.sections import Sections, Tab

Json = dict[str, Any]
Blame = Literal["culprit", "suspect"]


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    text: str


@dataclass(frozen=True)
class GraphNode:
    name: str
    op: str
    kind: Literal["operator", "quantizing", "input", "weight", "bookkeeping"] = "operator"
    """The last two are not drawn, and the reader can hide those that quantize or dequantize."""
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    """Names of values. A row's `value` is one of these."""
    handle: int | None = None
    aten_node: str | None = None
    aten_op: str = ""
    module: str = ""
    source: str = ""
    frames: Sequence[Frame] = ()
    """Outermost call first."""
    instruction: int | None = None
    backend: str = ""
    delegated: bool = False
    placed: bool = True
    """False for a node that a pass added without saying to which module it belongs."""


@dataclass(frozen=True)
class Share:
    """A part of the time or of the quantization noise, and the nodes that cause it together."""

    method: str | None
    share: float
    edge_nodes: Sequence[str] = ()
    aten_nodes: Sequence[str] = ()


@dataclass(frozen=True)
class Mark:
    """An ATen node that a finding is about, though no row of it is a culprit."""

    method: str
    aten_node: str
    blame: Blame
    text: str


@dataclass(frozen=True)
class Page:
    title: str
    summary: str = ""
    verdict: str | None = None
    notes: Sequence[str] = ()
    remarks: Sequence[str] = ()
    """Small print, shown at the foot."""
    checked: int = 0
    total: int = 0
    rows: Sequence[Mapping[str, Any]] = ()
    """In execution order, all with the same keys. Without a `status` they are instructions."""
    culprits: Sequence[int] = ()
    marks: Sequence[Mark] = ()
    opening_row: int | None = None
    """The row that the verdict is about. Without one, the explorer opens on the first mark."""
    custom_metrics: Sequence[str] = ()
    graphs: Mapping[str, Sequence[GraphNode]] = field(default_factory=dict)
    aten_graphs: Mapping[str, Callable[[], Sequence[GraphNode]]] = field(default_factory=dict)
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The lines of each source file that is at hand. Of the others, the nodes' frames hold some."""
    shares: Mapping[Literal["time", "quantization"], Callable[[], Sequence[Share]]] = field(
        default_factory=dict
    )
    sections: Sections = ()
    """They stand below the headline."""
    tabs: Sequence[Tab] = ()
    opening_tab: str = ""

    @property
    def is_compared(self) -> bool:
        return bool(self.rows) and "status" in self.rows[0]


class TensorDetails(Protocol):
    """Tensors on demand. `browser/types.d.ts` describes both answers."""

    def overview(self, row: int) -> Json: ...

    def plane(self, row: int, against: str, index: int) -> Json: ...


def suspect_rows(page: Page) -> list[int]:
    """Every row, most suspect first: culprits, then non-finite values, then by accumulated error."""

    def suspicion(number: int) -> tuple[bool, bool, float]:
        row = page.rows[number]
        error = row.get("rel_l2")
        size = -1.0 if error is None else error if error == error else float("inf")
        return row.get("status") == "inherited", bool(row.get("nonfinite")), size

    others = sorted(set(range(len(page.rows))) - set(page.culprits))
    return [*page.culprits, *sorted(others, key=suspicion, reverse=True)]
