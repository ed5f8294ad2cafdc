"""What a comparison of stages yields, as plain records. Needs neither torch nor pandas."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from inspector.diff.result import DIVERGED, INCONCLUSIVE, MATCH

# The status of a step that quantizes. It is meant to change values, so it has no culprits.
COST = "cost"
DEVICE = "device"


@dataclass(frozen=True)
class Culprit:
    """Where several operators are suspect, `module` holds them all and there is no `source`."""

    method: str
    before: str
    after: str
    module: str | None
    op: str | None
    source: str | None
    own_rel_l2: float | None
    allowance: float | None
    finding: str | None
    aten_nodes: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """`rel_l2` and `sqnr_db` are those of the worst output."""

    method: str
    before: str
    after: str
    status: str
    rel_l2: float | None = None
    sqnr_db: float | None = None
    checked: int = 0
    summary: str = ""
    culprits: tuple[Culprit, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)

    @property
    def title(self) -> str:
        return f"{self.before} → {self.after}"

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STEP_COLUMNS}


STEP_COLUMNS = tuple(each.name for each in fields(Step) if each.repr)
CULPRIT_COLUMNS = tuple(each.name for each in fields(Culprit))


@dataclass(frozen=True)
class StageFindings:
    steps: tuple[Step, ...]
    # By method, where its inputs came from.
    inputs: dict[str, str]
    general_notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        statuses = {step.status for step in self.steps}
        if DIVERGED in statuses:
            return DIVERGED
        return INCONCLUSIVE if INCONCLUSIVE in statuses or not statuses else MATCH

    @property
    def culprits(self) -> list[Culprit]:
        return [culprit for step in self.steps for culprit in step.culprits]

    @property
    def notes(self) -> list[str]:
        of_steps = [f"{self.title(step)}: {note}" for step in self.steps for note in step.notes]
        return [*of_steps, *self.general_notes]

    def title(self, step: Step) -> str:
        several = len({each.method for each in self.steps}) > 1
        return f"{step.title} of {step.method}" if several else step.title
