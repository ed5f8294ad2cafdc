"""Text files that lowering leaves beside the program. A backend's module reads those of its compiler."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from inspector.errors import InspectorError
from inspector.formats.source import Source

# What each kind has near its start.
OPERATOR_ORIGINS, LAYER_ESTIMATES, FALLBACK_REASONS = '"aten_info"', "NNG Operator", "etinspect.fallbacks"
_HEAD = 512


def is_report(source: Source, *kinds: str) -> bool:
    head = bytes(source.data[:_HEAD])
    markers = kinds or (OPERATOR_ORIGINS, LAYER_ESTIMATES, FALLBACK_REASONS)
    return b"\0" not in head and any(each.encode() in head for each in markers)


@contextmanager
def text_of(report: Source) -> Iterator[str]:
    """Whatever goes wrong in reading it is the file's fault."""
    try:
        yield str(report.data, "utf-8-sig")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InspectorError(f"{report.name} is damaged. Lower again to write it, or remove it.") from None


def fallback_reasons(reports: Sequence[Source]) -> dict[str, str]:
    """By a node's oldest name: why the partitioner left it to the CPU."""
    found: dict[str, str] = {}
    for report in (each for each in reports if is_report(each, FALLBACK_REASONS)):
        with text_of(report) as text:
            found |= {name: str(reason) for name, reason in json.loads(text)[FALLBACK_REASONS].items()}
    return found
