"""What a reader may see. Every output passes its rows through here, and leaves things out by their type."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from inspector.findings import Quoted, SourceLine, Value
from inspector.views.wording import Wording

# The columns, of any table, that hold more than a name, a count or an error.
_COLUMN_TYPES: dict[str, type] = {
    "source": SourceLine,
    **dict.fromkeys(("range_low", "range_high", "seen_low", "seen_high", "advice"), Value),
    **dict.fromkeys(("metadata", "reason"), Quoted),
}
_INSTALLED = re.compile(r"^.*[\\/](site|dist)-packages[\\/]")
_CELL = re.compile(r"(^|[\\/])\d{6,10}\.py(:\d+)?$|^<ipython-input-")


def is_cell(file: str) -> bool:
    """Whether it is one of the names that IPython makes up for a notebook's cells."""
    return bool(_CELL.search(file))


@dataclass(frozen=True)
class Audience(Wording):
    # By `file:line` in a notebook's cell: its class and method.
    cells: Callable[[], Mapping[str, str]] = dict

    def cite(self, location: str | None) -> str | None:
        if not location or not self.source:
            return None
        if not is_cell(location):
            return _INSTALLED.sub("", location) if self.place == "terminal" else location
        return f"{self.cells().get(location, 'notebook cell')}:{location.rpartition(':')[2]}"

    def row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The same keys, with `None` for what is left out, and with findings in words."""
        shown = dict(row)
        allowed = {SourceLine: self.source, Value: self.values, Quoted: self.source and self.values}
        for key in _COLUMN_TYPES.keys() & row.keys():
            if not allowed[_COLUMN_TYPES[key]]:
                shown[key] = None
            elif _COLUMN_TYPES[key] is SourceLine:
                shown[key] = self.cite(row[key])
        if isinstance(row.get("finding"), tuple):
            shown["finding"] = self.paragraph(row["finding"])
        return shown

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, SourceLine):
            value = SourceLine(self.cite(value.location) or "")
        return super().format_field(value, format_spec)
