"""Keeps what a partitioner says about the nodes that it refuses, where it hands that to a reporter.

Arm's partitioners do, and only log the result. Their rules depend on the target, and are too many to follow.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any


def has_reporter(partitioner: Any) -> bool:
    return hasattr(partitioner, "_tag_module")


def reporting_to(note: Callable[[Any, str], None], partitioner: Any) -> Any:
    """A copy that also calls `note` with each node that it refuses, and the reason."""
    if not has_reporter(partitioner):
        return partitioner
    listening = copy.copy(partitioner)

    def tag_module(module: Any, program: Any, reporter: Any, *args: Any, **kwargs: Any) -> Any:
        def report_reject(node: Any, reason: str) -> None:
            note(node, str(reason))
            type(reporter).report_reject(reporter, node, reason)

        reporter.report_reject = report_reject
        return type(listening)._tag_module(listening, module, program, reporter, *args, **kwargs)

    listening._tag_module = tag_module
    return listening
