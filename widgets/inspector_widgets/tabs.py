"""Tabs described as data, so that a new view needs no JavaScript.

All text is shown as text. Only a plotly figure reads markup: pass its labels through `plot_label`.
"""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Tone = Literal["plain", "good", "warning", "bad"]
Reveals = Literal["source", "values"]
ColumnKind = Literal["text", "code", "source", "status", "integer", "number", "error", "percent", "bytes"]

# The front end swaps each of these for its counterpart in the dark theme.
BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, GRAY = (
    "#2f6fde",
    "#d9730d",
    "#1a7f4b",
    "#cf2e3c",
    "#8250df",
    "#0e8a94",
    "#7b8494",
)
INK = "#1c2330"


def plot_label(text: object) -> str:
    """Text that plotly shows as it is: no tags, no `%{...}` template and no TeX."""
    return html.escape(str(text), quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


@dataclass(frozen=True)
class Link:
    """Points at the shared selection: the worst row that agrees with every field given."""

    aten_node: str | None = None
    instruction: int | None = None
    method: str | None = None
    run: int | None = None
    row: int | None = None


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str = ""
    caption: str = ""
    group: str = ""
    """Sections with the same group share a page of the tab's sub-navigation. Others stay above it."""
    half: bool = False
    """Two such sections stand side by side where there is room."""
    reveals: Reveals | None = None
    """A report without source, or without tensor values, leaves this section out."""


@dataclass(frozen=True)
class Text(Section):
    paragraphs: Sequence[str]
    tone: Tone = "plain"
    preformatted: bool = False


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class KeyFigures(Section):
    figures: Sequence[KeyFigure]


@dataclass(frozen=True)
class Column:
    key: str
    label: str = ""
    kind: ColumnKind = "text"
    bar: bool = False
    """Draws each value's share of the column's largest behind it."""


@dataclass(frozen=True)
class Table(Section):
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    links: Sequence[Link | None] = ()
    """One for each row, or none at all."""

    def __post_init__(self) -> None:
        if self.links and len(self.links) != len(self.rows):
            raise ValueError(f"A table of {len(self.rows)} rows cannot have {len(self.links)} links.")


@dataclass(frozen=True)
class Plot(Section):
    figure: Any
    """A plotly figure or its dictionary. The front end sets its fonts, background and grid."""
    height: int = 320
    links: Sequence[Link | None] = ()
    """A click on a point whose `customdata` is `i`, or starts with `i`, selects `links[i]`."""


@dataclass(frozen=True)
class Tab:
    title: str
    sections: Sequence[Section]
