"""An assertion for test suites and CI jobs."""

from __future__ import annotations

from typing import Any

from inspector.api.diff import Diff
from inspector.api.load import load
from inspector.api.run import Run

__all__ = ["assert_matches"]


def assert_matches(subject: Any, **options: Any) -> Diff:
    """Raises `AssertionError`, naming the culprits, unless the verdict is `match`.

    `subject` is a `Run`, a `Diff`, or what `inspector.load` takes. `options` are those of `Run.diff`.
    """
    __tracebackhide__ = True
    if isinstance(subject, Diff) and options:
        raise TypeError("A Diff is already computed. Pass the Run, or no options.")
    diff = (
        subject
        if isinstance(subject, Diff)
        else (subject if isinstance(subject, Run) else load(subject)).diff(**options)
    )
    if diff.verdict != "match":
        raise AssertionError(repr(diff))
    return diff
