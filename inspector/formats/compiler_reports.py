"""Files that a backend's compiler writes beside the program. The backend's module reads them."""

from __future__ import annotations

from inspector.formats.source import Source

# What each has near its start: operators with their origins, estimates by layer, and the layers' sources.
OPERATOR_ORIGINS, LAYER_ESTIMATES, LAYER_SOURCES = b'"aten_info"', b"NNG Operator", b"<debug source="
_HEAD = 512


def is_report(source: Source, kind: bytes | None = None) -> bool:
    head = bytes(source.data[:_HEAD])
    kinds = [kind] if kind else [OPERATOR_ORIGINS, LAYER_ESTIMATES, LAYER_SOURCES]
    return b"\0" not in head and any(each in head for each in kinds)
