"""Takes source text, paths or tensor values out of a page that leaves the company."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from inspector_widgets.page import Json, Page
from inspector_widgets.payload import page_document
from inspector_widgets.tabs import Reveals, Section, Table, plot_label

_PART = r"""[^\s"'<>(),;|]"""
_SUFFIXES = "pyi?|ipynb|etrecord|etdp|b?pte|ptd|pt2|pth|bin|zip|npz|npy|safetensors|cpp"
_ROOTED = rf"""(?<![^\s"'(\[=>])(?:[A-Za-z]:[\\/]|~?/|\.\.?[\\/]|\\\\){_PART}*\w"""
_NAMED = rf"(?<!{_PART}){_PART}*\w\.(?:{_SUFFIXES})(?!\.?\w)(?::\d+)?"
# A shorter line, such as `return x`, gives nothing away and could be part of any sentence.
_SHORTEST_SOURCE_TEXT = 10


def redacted_document(page: Page, *, source: bool, values: bool) -> Json:
    choices: dict[Reveals, bool] = {"source": source, "values": values}
    hidden = {kind for kind, kept in choices.items() if not kept}
    tabs = [
        replace(tab, sections=[_without(part, hidden) for part in tab.sections if part.reveals not in hidden])
        for tab in page.tabs
    ]
    public = replace(page, tabs=[tab for tab in tabs if tab.sections])
    if source:
        return page_document(public)
    public = replace(
        public,
        title="ExecuTorch report",
        rows=[{key: value for key, value in row.items() if key != "source"} for row in page.rows],
        graphs={
            method: [replace(node, frames=(), source="") for node in nodes]
            for method, nodes in page.graphs.items()
        },
    )
    document: Json = _Mask(_private_text(page)).apply(page_document(public))
    return document


def _without(section: Section, hidden: set[Reveals]) -> Section:
    if isinstance(section, Table) and "source" in hidden:
        return replace(section, columns=[column for column in section.columns if column.kind != "source"])
    return section


def _private_text(page: Page) -> set[str]:
    frames = {frame for nodes in page.graphs.values() for node in nodes for frame in node.frames}
    paths = {*page.paths, *(frame.file for frame in frames)}
    paths |= {re.split(r"[\\/]", path)[-1] for path in paths}
    # A bare word such as `forward` can name a file, and also a method or a key of the document.
    known = {path for path in paths if re.search(r"[\\/.<]", path) and re.search(r"\w", path)}
    known |= {frame.text.strip() for frame in frames if len(frame.text.strip()) >= _SHORTEST_SOURCE_TEXT}
    return known | set(map(plot_label, known))


class _Mask:
    """Numbers what it hides, so that labels which differed still differ."""

    def __init__(self, known: set[str]) -> None:
        exact = [rf"{re.escape(text)}(?::\d+)?" for text in sorted(known, key=len, reverse=True)]
        self._pattern = re.compile("|".join([*exact, _ROOTED, _NAMED]))
        self._numbers: dict[str, int] = {}
        self._masked: dict[str, str] = {}

    def apply(self, value: Any) -> Any:
        if isinstance(value, str):
            if value not in self._masked:
                self._masked[value] = self._pattern.sub(self._stand_in, value)
            return self._masked[value]
        if isinstance(value, list):
            return [self.apply(item) for item in value]
        if isinstance(value, dict):
            # `bdata` is plotly's base64, which can look like a path.
            return {key: item if key == "bdata" else self.apply(item) for key, item in value.items()}
        return value

    def _stand_in(self, found: re.Match[str]) -> str:
        return f"[hidden {self._numbers.setdefault(found.group(), len(self._numbers) + 1)}]"
