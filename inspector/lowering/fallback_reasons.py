"""Keeps what partitioners say about the nodes that they refuse. They only log it otherwise."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from inspector.formats.compiler_reports import FALLBACK_REASONS
from inspector.lowering.rebuild import root_name


@contextmanager
def refusals() -> Iterator[dict[str, str]]:
    """The first reason that was given for each node, by its oldest name."""
    from executorch.exir.backend.utils import WhyNoPartition, WhyNoPartitionReporter

    reasons: dict[str, str] = {}

    def noting(original: Any) -> Any:
        def report(self: Any, node: Any, reason: str) -> Any:
            if getattr(node, "op", None) == "call_function":
                reasons.setdefault(root_name(node), str(reason))
            return original(self, node, reason)

        return report

    with ExitStack() as stack:
        for kind, name in ((WhyNoPartition, "__call__"), (WhyNoPartitionReporter, "report_reject")):
            stack.enter_context(patch.object(kind, name, noting(getattr(kind, name))))
        yield reasons


def fallback_report(reasons: Mapping[str, str], edge: Any) -> dict[str, bytes]:
    """The file for the nodes that stayed on the CPU. Methods share names, so it takes a program of one."""
    if len(edge.methods) > 1:
        return {}
    nodes = edge.exported_program(min(edge.methods)).graph.nodes
    names = (root_name(node) for node in nodes if hasattr(node.target, "_schema"))
    kept = {name: reasons[name] for name in names if name in reasons}
    return {"fallbacks.json": json.dumps({FALLBACK_REASONS: kept}, indent=1).encode()} if kept else {}
