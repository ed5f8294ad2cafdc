"""Assertions for test suites and CI jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from inspector.api.diff import Diff
from inspector.api.load import load
from inspector.api.run import Run

if TYPE_CHECKING:
    from inspector.api.change import Change

__all__ = ["assert_matches", "assert_no_regression"]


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


def assert_no_regression(new: Any, old: Any, inputs: Any = None, **options: Any) -> Change:
    """Raises `AssertionError`, saying what got worse and where, unless the verdict is `pass`.

    The arguments are those of `inspector.compare`. An inconclusive comparison raises too.
    """
    __tracebackhide__ = True
    from inspector.api.change import compare

    change = compare(new, old, inputs, **options)
    if change.verdict != "pass":
        raise AssertionError(repr(change))
    return change
