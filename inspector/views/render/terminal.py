"""Renders sections for a terminal, and as Markdown."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inspector.views.render.text import printable
from inspector.views.wording import number
from inspector_widgets.page import Page
from inspector_widgets.paths import short_names
from inspector_widgets.sections import Entries, KeyFigures, Notes, Section, ShadedText, Table, Text

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|~#&!@$:])")


def decimal(value: float) -> str:
    """Three digits at least, and never an exponent."""
    size = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 2
    return f"{value:,.{min(max(2 - size, 0), 9)}f}"


def byte_unit(size: float) -> tuple[str, int]:
    power = min(int(math.log10(max(size, 1)) // 3), 3)
    return ("B", "kB", "MB", "GB")[power], 1000**power


def byte_size(size: int) -> str:
    unit, divisor = byte_unit(size)
    return f"{size if divisor == 1 else decimal(size / divisor)} {unit}"


def short_list(items: Sequence[object], limit: int = 3) -> str:
    return ", ".join(map(str, items[:limit])) + (f", +{len(items) - limit}" if len(items) > limit else "")


_NUMBERS: dict[str, Callable[[Any], str]] = {
    "integer": "{:,}".format,
    "number": decimal,
    "error": number,
    "percent": "{:.1%}".format,
    "bytes": byte_size,
    "decibels": "{:.1f}".format,
}


def _cell(kind: str, value: Any) -> str:
    if value is None:
        return ""
    return short_list(value) if isinstance(value, list | tuple) else _NUMBERS.get(kind, str)(value)


def _column_cells(kind: str, values: Sequence[Any]) -> list[str]:
    if kind != "source":
        return [_cell(kind, each) for each in values]
    places = [str(each or "").rpartition(":") for each in values]
    short = short_names(file for file, _, _ in places)
    return [short[file] + colon + line for file, colon, line in places]


def _sections(page: Page, verbose: bool = True) -> list[Section]:
    plain = (each for each in page.sections if isinstance(each, Section) and not each.detail)
    return [each for each in plain if verbose or not each.routine]


def _lines(section: Section) -> Iterator[tuple[int, str]]:
    """Each with its depth."""
    match section:
        case Text(paragraphs):
            yield from ((0, each) for each in paragraphs)
        case ShadedText():
            yield 1, f"{section.title}: {section.unshaded}"
        case KeyFigures(figures):
            yield from (
                (1, f"{f.label}: {f.value}" + (f" ({f.detail})" if f.detail else "")) for f in figures
            )
        case Entries(entries):
            for entry in entries:
                yield 1, "   ".join(filter(None, entry.facts))
                yield from ((2, line) for line in entry.lines if line)


def _cells(table: Table, top: int) -> tuple[str, list[tuple[bool, list[str]]]]:
    """The title, and for each column that has values: whether they are numbers, its label and its cells."""
    rows = table.rows[: top or None]
    columns = [
        (column.kind in _NUMBERS, [column.label, *cells])
        for column in table.columns
        if not column.detail and any(cells := _column_cells(column.kind, [row[column.key] for row in rows]))
    ]
    return table.title + (
        f" ({len(rows)} of {len(table.rows):,})" if len(rows) < len(table.rows) else ""
    ), columns


def notes_of(page: Page, verbose: bool = False) -> list[str]:
    notes = (note for each in _sections(page, verbose) if isinstance(each, Notes) for note in each.notes)
    return [f"Note: {printable(note)}" for note in notes]


def terminal_text(
    page: Page, top: int | None = None, style: Callable[[str], str] = str, verbose: bool = False
) -> str:
    """Without the notes. A table shows `top` rows, or all for 0; without `top` there are no tables."""
    verdict = [style(page.verdict.upper())] if page.verdict else []
    lines = ["  ".join([*verdict, printable(page.summary)])] if page.summary else []
    for section in _sections(page, verbose):
        lines += ["  " * depth + printable(line) for depth, line in _lines(section)]
        if isinstance(section, Table) and section.rows and top is not None:
            title, columns = _cells(section, top)
            padded = []
            for is_number, cells in columns:
                shown = list(map(printable, cells))
                width = max(map(len, shown))
                padded.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in shown])
            lines += ["", title] if title else [""]
            lines += ["  ".join(("", *row)).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join(lines).lstrip("\n")


def markdown_text(page: Page, top: int = 10) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text.strip()))

    blocks = ["### " + ": ".join(filter(None, [(page.verdict or "").upper(), escaped(page.summary)]))]
    for section in _sections(page):
        notes = [(0, note) for note in section.notes] if isinstance(section, Notes) else []
        lines = [f"{'  ' * (depth > 1)}- {escaped(line)}" for depth, line in (*_lines(section), *notes)]
        if isinstance(section, Table) and section.rows:
            title, columns = _cells(section, top)
            rows = [
                f"| {' | '.join(map(escaped, row))} |" for row in zip(*(c for _, c in columns), strict=True)
            ]
            lines = [escaped(title), "", rows[0], "|---" * len(columns) + "|", *rows[1:]]
        blocks.append("\n".join(lines))
    return "\n\n".join(filter(None, blocks)) + "\n"
