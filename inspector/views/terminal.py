"""Tables for a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from inspector.views.text import printable

# Drawing a cell costs rich about 0.1 ms.
_MAX_DRAWN_ROWS = 200


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """`right` names the columns of numbers. In a pipe nothing is folded, so that `grep` sees whole rows."""
    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(cells) > _MAX_DRAWN_ROWS:
        widths = [max(map(len, column)) for column in zip(titles, *cells, strict=True)]
        for row in (titles, *cells):
            padded = (
                c.rjust(w) if t in right else c.ljust(w) for c, w, t in zip(row, widths, titles, strict=True)
            )
            print("  ".join(padded).rstrip())
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in titles:
        table.add_column(title, justify="right" if title in right else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


def short_source(source: str | None) -> str | None:
    return source and source.replace("\\", "/").rpartition("/")[2]


def short_list(items: Sequence[object], limit: int = 3) -> str:
    return ", ".join(map(str, items[:limit])) + (f", +{len(items) - limit}" if len(items) > limit else "")
