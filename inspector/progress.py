"""A progress bar for long work: on standard error in a terminal, as a widget in a notebook."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from typing import TypeVar

T = TypeVar("T")
_SECONDS_BEFORE_SHOWING = 1.5


def with_progress(items: Collection[T], label: str) -> Iterable[T]:
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=label, leave=False, delay=_SECONDS_BEFORE_SHOWING)
