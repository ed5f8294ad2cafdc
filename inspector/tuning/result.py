"""What a search yields, as plain records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from inspector.findings import Finding
from inspector.formats.source import Source

TIME, SIZE, MEMORY = GOALS = ("time", "size", "memory")
# The statuses of a candidate. docs/tuning.md says what each means.
ORIGINAL, KEPT, NO_GAIN, WORSE, UNDECIDED = "original", "kept", "no gain", "worse", "undecided"
INACCURATE, FAILED, SUGGESTED, NOT_RUN, NOT_TRIED = (
    "inaccurate",
    "failed",
    "suggested",
    "not run",
    "not tried",
)
CANDIDATE_COLUMNS = (
    *("name", "source", "status", "speedup", "bytes", "planned_bytes", "sqnr_db"),
    *("partitions", "portable_calls", "estimated_cycles", "finding"),
)


@dataclass(frozen=True)
class CandidateRow:
    """A candidate is the best program so far, with the change that `name` names."""

    name: str
    status: str
    # The costliest line that the change touches.
    source: str | None = None
    # Over the user's own program.
    speedup: float | None = None
    bytes: int | None = None
    planned_bytes: int | None = None
    sqnr_db: float | None = None
    partitions: int | None = None
    portable_calls: int | None = None
    estimated_cycles: float | None = None
    finding: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class LineGain:
    """What one change of the best program saves at one line."""

    change: str
    source: str | None
    module: str
    code: str
    nodes: int
    seconds_saved: float | None
    condition: str | None
    edit: str | None


@dataclass(frozen=True)
class TuningResult:
    goal: str
    # The least SQNR that was accepted. `None` where the outputs had to stay within rounding.
    sqnr_db: float | None
    rows: tuple[CandidateRow, ...]
    # The best program's figures from the final measurement, and the number of its row.
    best: CandidateRow
    best_row: int
    changes: tuple[str, ...]
    lines: tuple[LineGain, ...]
    # Of one round of the inputs in the user's own program.
    original_seconds: float | None
    seconds_spent: float
    findings: tuple[Finding, ...]
    # Traces the best program, and returns the files of that capture.
    capture_best: Callable[[], list[Source]] = field(repr=False)
    save: Callable[[Path], None] = field(repr=False)
