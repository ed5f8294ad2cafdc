"""Escapes untrusted text for terminals and spreadsheets."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# Control characters, lone surrogates, and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, *, keep_lines: bool = False) -> str:
    shown = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    return shown if keep_lines else shown.replace("\n", "\\n")


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], delimiter: str = ",") -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    if isinstance(value, str):
        value = printable(value)
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if isinstance(value, float) and math.isnan(value) else value
