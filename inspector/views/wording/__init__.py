"""Turns findings into words. Each module of this package holds the `TEMPLATES` of one area, by code.

A template is a format string, with these additions:

    {count:#tensor}       1 tensor, 2 tensors
    {error:~}             1.0e-2
    {names}               a tuple, as "a, b, c and 4 more"
    {findings:.}          a tuple of findings, as sentences
    {--inputs|inputs=}    the flag on the command line, the keyword in Python

A template that starts in lower case is a clause, which another finding can hold.
"""

from __future__ import annotations

import math
import pkgutil
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import PureWindowsPath
from typing import Any, Literal

from inspector.findings import FilePath, Finding, Message, Quoted, SourceLine, Value, remark, source_of

HIDDEN = "[hidden]"
_LISTED = 3


def number(value: float | None, digits: int = 1) -> str:
    """`1.0e-2`, and `2.4` without an exponent."""
    if value is None or math.isnan(value):
        return "-"
    if not value or math.isinf(value):
        return f"{value:g}"
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}" if int(exponent) else mantissa


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@cache
def templates() -> dict[str, str]:
    areas = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {code: text for area in areas for code, text in area.TEMPLATES.items()}


@dataclass(frozen=True)
class Wording(string.Formatter):
    """`place` is where the reader will follow the advice. A file can be read anywhere, so it gets both."""

    place: Literal["terminal", "python", "file"] = "file"
    values: bool = True
    source: bool = True
    # False shortens each path to its last part.
    folders: bool = True

    def clause(self, finding: Finding) -> str:
        return self.vformat(templates()[finding.code], (), {"subject": "The device", **dict(finding.data)})

    def sentence(self, finding: Finding) -> str:
        """What was found, then its line and its remedy where it has them."""
        parts = [self.statement(finding)]
        if (
            finding.source
            and self.source
            and self.format_field(SourceLine(finding.source), "") not in parts[0]
        ):
            parts.append(self.statement(remark("at_line", line=SourceLine(finding.source))))
        return " ".join(filter(None, [*parts, self.remedy(finding)]))

    def with_code(self, finding: Finding) -> str:
        """The sentence, and below it the lines of code that its remedy asks for."""
        return "\n    ".join([self.sentence(finding), *finding.get("lines", ())])

    def remedy(self, finding: Finding) -> str | None:
        if finding.remedy is None:
            return None
        advice = self.statement(replace(finding, code=finding.remedy))
        return f"{advice} {self.statement(remark('remedy_worked'))}" if finding.get("tried") else advice

    def cite(self, location: str | None) -> str | None:
        """A `file:line` as this reader may see it."""
        return location if self.source else None

    def fields(self, finding: Finding) -> dict[str, Any]:
        """The finding as a row of a `findings` table, and of the JSON outputs."""
        remedy = self.remedy(finding)
        return {
            "code": finding.code,
            "cause": finding.cause and finding.cause.value,
            "text": self.statement(finding),
            "rows": list(finding.rows),
            "aten_nodes": list(finding.aten_nodes),
            "names": [self.format_field(name, "") for name in finding.names],
            "phase": finding.phase and finding.phase.value,
            "source": self.cite(source_of(finding)),
            "remedy": remedy and "\n".join([remedy, *finding.get("lines", ())]),
        }

    def statement(self, finding: Finding) -> str:
        """Only what was found."""
        text = self.clause(finding).rstrip()
        if isinstance(finding.get("text"), Message):
            return text
        if self._starts_with_word(finding):
            text = text[0].upper() + text[1:]
        return text if text.endswith(".") else text + "."

    def _starts_with_word(self, finding: Finding) -> bool:
        """A name keeps its case."""
        literal, field, _, _ = next(iter(self.parse(templates()[finding.code])))
        first = dict(finding.data).get(field or "")
        return bool(literal) or (isinstance(first, Finding) and self._starts_with_word(first))

    def paragraph(self, findings: Sequence[Finding]) -> str | None:
        return " ".join(map(self.sentence, findings)) or None

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        flag, is_advice, keyword = field_name.partition("|")
        if not is_advice:
            return kwargs[field_name], field_name
        advice = {"terminal": flag, "python": keyword, "file": f"{flag} (in Python, {keyword})"}
        return advice[self.place], field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        match value:
            case Finding():
                return self.clause(value)
            case Value():
                return format(value.number, format_spec or ".4g") if self.values else HIDDEN
            case FilePath(text) | SourceLine(text):
                return HIDDEN if not self.source else text if self.folders else PureWindowsPath(text).name
            case str():
                return value
            case Message(text):
                return text
            case Quoted(text):
                return text if self.source and self.values else HIDDEN
            case tuple() if format_spec == ".":
                return self.paragraph(value) or ""
            case tuple():
                more = f" and {len(value) - _LISTED:,} more" if len(value) > _LISTED else ""
                return ", ".join(self.format_field(each, format_spec) for each in value[:_LISTED]) + more
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return number(value) if format_spec == "~" else format(value, format_spec)
