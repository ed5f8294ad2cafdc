"""The user's source files, as far as the record and this machine have them."""

from __future__ import annotations

import linecache
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from inspector.ir.origin import Frame
from inspector.mapping.method import Method
from inspector.views.render.audience import Audience, is_cell

_NOTEBOOK_CLASS = re.compile(r"__main__\.(?:[\w<>]+\.)*(\w+)")
_LARGEST_FILE = 2_000_000


def cell_names(methods: Iterable[Method]) -> dict[str, str]:
    """The class and method of each line in a notebook's cell. Each `forward` enters the next module."""
    names = {}
    for method in methods:
        for node in method.program.graph.nodes:
            classes = iter(_NOTEBOOK_CLASS.findall(node.metadata.get("nn_module_stack", "")))
            owner = None
            for frame in (frame for frame in method.origins[node].stack if is_cell(frame.file)):
                owner = next(classes, None) if frame.function == "forward" else owner
                names[frame.location] = f"{owner}.{frame.function}" if owner else frame.function
    return names


def cited_file(frame: Frame, audience: Audience) -> str:
    return (audience.cite(frame.location) or "").rpartition(":")[0]


def files_at_hand(methods: Iterable[Method], audience: Audience) -> dict[str, list[str]]:
    """The lines of each Python file, or live cell, that agrees with the record in every line it holds."""
    recorded: dict[str, set[Frame]] = defaultdict(set)
    own = set[str | None]()
    for method in methods if audience.source else ():
        for origin in (method.origins[node] for node in method.program.graph.nodes):
            own.add(origin.frame.file if origin.frame else None)
            for frame in origin.stack:
                recorded[frame.file].add(frame)
    found: dict[str, list[str]] = {}
    for file in filter(own.__contains__, recorded):
        lines = dict(enumerate((line.rstrip() for line in lines_of(file)), 1))
        if all(each.text and lines.get(each.line, "").strip() == each.text for each in recorded[file]):
            found |= {cited_file(each, audience): list(lines.values()) for each in recorded[file]}
    return found


def lines_of(file: str) -> list[str]:
    """A record can name any path, so only a Python file on this machine is opened."""
    if is_cell(file) and file in linecache.cache:
        return linecache.getlines(file)
    path = Path(file)
    try:
        is_local = path.suffix == ".py" and not file.startswith(("//", "\\\\"))
        is_readable = is_local and path.is_file() and path.stat().st_size < _LARGEST_FILE
        return path.read_text("utf-8-sig").split("\n") if is_readable else []
    except (OSError, ValueError):
        return []
