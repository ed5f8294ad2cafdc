"""What a comparison of stages yields, as plain records. Needs neither torch nor pandas."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace

from inspector.findings import INCONCLUSIVE, MATCH, Finding, remark, verdict_of
from inspector.verdict import Grounds, weighed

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
    finding: tuple[Finding, ...]
    aten_nodes: tuple[str, ...] = ()
    suspects: tuple[Finding | str, ...] = ()


@dataclass(frozen=True)
class Transition:
    """The step from one stage to the next. `rel_l2` and `sqnr_db` are those of the worst output."""

    method: str
    before: str
    after: str
    status: str
    rel_l2: float | None = None
    sqnr_db: float | None = None
    checked: int = 0
    summary: Finding = field(default_factory=lambda: remark("results_not_compared"))
    culprits: tuple[Culprit, ...] = field(default=(), repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)

    @property
    def title(self) -> str:
        return f"{self.before} → {self.after}"


STEP_COLUMNS = tuple(each.name for each in fields(Transition) if each.repr)
CULPRIT_COLUMNS = tuple(each.name for each in fields(Culprit))


@dataclass(frozen=True)
class StageComparison:
    steps: tuple[Transition, ...]
    # By method, where its inputs came from.
    inputs: dict[str, Finding]
    general: tuple[Finding, ...] = ()

    @property
    def verdict(self) -> str:
        return verdict_of(self.findings)

    @property
    def culprits(self) -> list[Culprit]:
        return [culprit for step in self.steps for culprit in step.culprits]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Their `rows` are steps."""
        found, skipped = list(self.general), []
        for number, step in enumerate(self.steps):
            own = [replace(each, rows=(number,)) for each in step.findings]
            found += own
            if step.status == INCONCLUSIVE and verdict_of(own) == MATCH:
                skipped.append(replace(step.summary, rows=(number,)))
        return weighed(found, Grounds(len(self.steps), skipped))

    def title(self, step: Transition) -> str:
        several = len({each.method for each in self.steps}) > 1
        return f"{step.title} of {step.method}" if several else step.title
