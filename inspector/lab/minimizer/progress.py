"""Progress for work of unknown length: on standard error in a terminal, as a widget in a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from inspector.views.text import printable


@contextmanager
def progress_counter(label: str, unit: str) -> Iterator[Callable[[str], None]]:
    """Gives a function to call after each step, with what became of it."""
    shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    layout = f"{label}: {{n}} {unit} in {{elapsed}}{{postfix}}"
    with tqdm(bar_format=layout, leave=False, disable=not shown) as bar:

        def advance(outcome: str) -> None:
            bar.set_postfix_str(printable(outcome), refresh=False)
            bar.update()

        yield advance
