"""A progress bar for long work, in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_SECONDS_BEFORE_SHOWING = 1.5


def with_progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return _bar(iterable=items, desc=label, total=total) if _is_watched() else items


@contextmanager
def progress_counter(label: str, unit: str) -> Iterator[Callable[[str], None]]:
    """For work of unknown length. Yields a function to call after each step, with that step's outcome."""
    layout = f"{label}: {{n}} {unit} in {{elapsed}}{{postfix}}"
    with _bar(bar_format=layout, disable=not _is_watched()) as bar:

        def advance(outcome: str) -> None:
            bar.set_postfix_str(outcome, refresh=False)
            bar.update()

        yield advance


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _bar(**options: Any) -> Any:
    # Plain text in a notebook too: a closed widget reads "model not found" once the page is reloaded.
    from tqdm import tqdm

    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    return tqdm(leave=False, delay=_SECONDS_BEFORE_SHOWING, file=stream, **options)
