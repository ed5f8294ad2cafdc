"""What a diagnosis yields, as plain records. Needs neither torch nor pandas."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

from inspector.backends.portable import PORTABLE
from inspector.findings import Finding, verdict_of
from inspector.ir.graph import Node
from inspector.mapping.method import computing_nodes
from inspector.mapping.pairing.run import PairedRun

if TYPE_CHECKING:
    import torch

OK, CULPRIT, INHERITED, UNCHECKED = "ok", "culprit", "inherited", "unchecked"


@dataclass(frozen=True)
class Row:
    """One logged tensor. docs/diagnosis.md describes the columns."""

    method: str
    run: int
    case: int | None
    instruction: int | None
    output: int
    status: str
    op: str | None
    module: str | None
    source: str | None
    backend: str
    own_rel_l2: float | None = None
    allowance: float | None = None
    rel_l2: float | None = None
    finding: tuple[Finding, ...] = ()
    max_abs: float | None = None
    mean_abs: float | None = None
    mse: float | None = None
    cosine: float | None = None
    sqnr_db: float | None = None
    own_max_abs: float | None = None
    own_mean_abs: float | None = None
    own_mse: float | None = None
    own_cosine: float | None = None
    own_sqnr_db: float | None = None
    own_max_steps: float | None = None
    nonfinite: int | None = None
    reference_nonfinite: int | None = None
    shape: tuple[int, ...] = ()
    dtype: str = ""
    pairing: str = ""
    value: str | None = None
    identifier: str | None = None
    debug_handles: tuple[int, ...] = ()
    edge_nodes: tuple[str, ...] = ()
    aten_nodes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    impact: float | None = None
    # Not columns: how sharp the check was, whether `allowance` is the user's, their metrics,
    # and the nodes behind `edge_nodes`.
    sensitivity: float | None = field(default=None, repr=False)
    has_tolerance: bool = field(default=False, repr=False)
    custom: Mapping[str, float | None] = field(default_factory=dict, repr=False)
    nodes: tuple[Node, ...] = field(default=(), repr=False)

    @property
    def is_partition(self) -> bool:
        """Whether the row stands for several of the user's operators, any of which may be the wrong one."""
        return self.backend != PORTABLE and len({node.handle for node in computing_nodes(self.nodes)}) > 1


COLUMNS = tuple(each.name for each in fields(Row) if each.repr)


@dataclass(frozen=True)
class CaseRow:
    """One test case in one run. `status` is "pass", "fail", "not run" or "unchecked"."""

    method: str
    case: int
    run: int | None
    status: str
    max_abs: float | None = None
    rel_l2: float | None = None
    # How many output elements lie outside `rtol` and `atol`.
    mismatched: int | None = None
    worst_own_rel_l2: float | None = None
    worst_row: int | None = None


@dataclass(frozen=True)
class Tensors:
    """One row's tensors. A reference that could not be replayed is `None`.

    `reference` is replayed from the model's inputs, `own_reference` from the nearest logged tensors.
    """

    device: torch.Tensor | None
    reference: torch.Tensor | None
    own_reference: torch.Tensor | None


@dataclass(frozen=True, eq=False)
class Diagnosis:
    summary: Finding
    findings: tuple[Finding, ...]
    # How far the outputs are off, what was covered, and what to try next.
    overview: tuple[Finding, ...]
    rows: tuple[Row, ...]
    # Row numbers, the one that moves the outputs most first. A node that is wrong in several runs or outputs
    # is listed once.
    culprits: tuple[int, ...]
    cases: tuple[CaseRow, ...]
    # By run: where its inputs came from, and its graph with the instruction of each node.
    inputs: Mapping[int, Finding]
    runs: Mapping[int, PairedRun] = field(repr=False)
    # Yields (row number, tensors) for the given rows, in one replay for each run.
    tensors: Callable[[Collection[int]], Iterator[tuple[int, Tensors]]] = field(repr=False)
    # The runs of a long dump in which only the outputs were checked.
    outputs_only: Collection[int] = ()
    # The largest own error that a checked tensor could have had and passed. `None` where that is not known.
    sensitivity: float | None = None

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def checked(self) -> int:
        return sum(row.status != UNCHECKED for row in self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*COLUMNS, *(self.rows[0].custom if self.rows else ()))
