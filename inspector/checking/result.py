"""What a check or an explanation yields. Needs no torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from inspector.device.failures.explain import findings_in_log, findings_in_program
from inspector.findings import FilePath, Finding, Severity, doubt, merged_by_line
from inspector.formats.files import Files
from inspector.mapping.method import Method

READY, BLOCKED = "ready", "blocked"


@dataclass(frozen=True)
class CheckResult:
    findings: tuple[Finding, ...]
    # The lowered methods in which the blockers lie, where the model got that far.
    methods: Mapping[str, Method] = field(default_factory=dict)

    @property
    def blockers(self) -> list[Finding]:
        return [each for each in self.findings if each.severity is Severity.FAULT]

    @property
    def verdict(self) -> str:
        has_doubts = any(each.severity is Severity.DOUBT for each in self.findings)
        return BLOCKED if self.blockers else "inconclusive" if has_doubts else READY


def explanation(files: Files, methods: Mapping[str, Method]) -> CheckResult:
    """Never `ready`: files alone do not show that a program works."""
    found = [each for log in files.logs for each in findings_in_log(log, files)]
    # The app may have had the .ptd or a kernel of its own, so with a log only the log counts.
    found = found if files.logs else list(findings_in_program(files))
    if not found:
        logs = tuple(FilePath(each.name) for each in files.logs)
        found = [doubt("no_known_failure", files=logs) if logs else doubt("no_log")]
    return CheckResult(merged_by_line(found), methods)
