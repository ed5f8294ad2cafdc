"""A result described as sections, which the terminal, Markdown and the browser each render.

All text is shown as text. Only a plotly figure reads markup: pass its labels through `plot_label`.
"""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Tone = Literal["plain", "good", "warning", "bad"]
ColumnKind = Literal[
    "text", "code", "source", "status", "integer", "number", "error", "percent", "bytes", "decibels"
]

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
    """Selects an ATen node, a module, a `file:line`, or the worst row that agrees with the other fields."""

    aten_node: str | None = None
    instruction: int | None = None
    method: str | None = None
    run: int | None = None
    row: int | None = None
    module: str | None = None
    source: str | None = None


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str = ""
    caption: str = ""
    group: str = ""
    """Sections with the same group share a page of the tab's sub-navigation. Others stay above it."""
    half: bool = False
    """Two such sections stand side by side where there is room."""
    detail: bool = False
    """Only the browser shows it."""
    routine: bool = False
    """It is no part of the answer: a terminal shows it with `--verbose`, and the browser in a fold."""


@dataclass(frozen=True)
class Text(Section):
    paragraphs: Sequence[str]
    tone: Tone = "plain"
    preformatted: bool = False


@dataclass(frozen=True)
class Notes(Section):
    """A command writes them to standard error."""

    notes: Sequence[str]
    tone: Tone = "warning"


@dataclass(frozen=True)
class Entry:
    """One line of short facts, such as a culprit's module, operator and error, and lines that explain it."""

    facts: Sequence[str | None]
    lines: Sequence[str | None] = ()
    tone: Tone = "plain"
    link: Link | None = None


@dataclass(frozen=True)
class Entries(Section):
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Span:
    text: str
    shade: float
    """From 0 to 1."""
    note: str
    marked: bool = False
    link: Link | None = None


@dataclass(frozen=True)
class ShadedText(Section):
    spans: Sequence[Span]

    @property
    def unshaded(self) -> str:
        return "".join(f"⟦{each.text}⟧" if each.marked else each.text for each in self.spans)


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
    detail: bool = False
    """Only the browser shows it."""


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


Sections = Sequence[Section | Callable[[], Section]]
"""A function stands for a section that is costly, and that only the browser shows."""


@dataclass(frozen=True)
class Tab:
    title: str
    load: Callable[[], Sections]
    """A notebook calls it when the tab is opened."""
