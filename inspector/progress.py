"""A progress bar for long work, in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
_SECONDS_BEFORE_SHOWING = 1.5


def with_progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    in_notebook = "ipykernel" in sys.modules
    if not in_notebook and not (sys.stderr and sys.stderr.isatty()):
        return items
    # Plain text in a notebook too: a closed widget reads "model not found" once the page is reloaded.
    from tqdm import tqdm

    stream = sys.stdout if in_notebook else sys.stderr
    return tqdm(items, desc=label, total=total, leave=False, delay=_SECONDS_BEFORE_SHOWING, file=stream)
