"""The one gate to a verdict. A `match` must be earned: it is never what remains when no check objects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from inspector.findings import MATCH, Finding, Severity, doubt, ranked, verdict_of


@dataclass(frozen=True)
class Grounds:
    """What was judged, how sharply, and on whose program. Each gap says which step would close it."""

    judged: int
    # What was left out, or could not be judged.
    skipped: Sequence[Finding] = ()
    # Checks that passed, but could have hidden a large fault.
    blunt: Sequence[Finding] = ()
    # Why the program that was judged may not be the one that the user asked about.
    other_program: Sequence[Finding] = ()


def weighed(findings: Iterable[Finding], grounds: Grounds) -> tuple[Finding, ...]:
    """The findings, ranked, with a doubt for each gap in the grounds. `verdict_of` then gives the verdict."""
    found = list(findings)
    has_fault = any(each.severity is Severity.FAULT for each in found)
    # Another program is good enough once it shows a fault.
    gaps = (*grounds.skipped, *grounds.blunt, *(() if has_fault else grounds.other_program))
    found += [replace(each, severity=Severity.DOUBT) for each in gaps]
    if not grounds.judged and verdict_of(found) == MATCH:
        found.append(doubt("nothing_checked"))
    return ranked(found)
