"""Reads `debug.json`, which `dump_debug_info(DebugMode.JSON)` makes Arm's backends write."""

from __future__ import annotations

import json
from collections.abc import Sequence

from inspector.errors import InspectorError
from inspector.formats.compiler_reports import OPERATOR_ORIGINS, is_report
from inspector.formats.source import Source


def origins_in(reports: Sequence[Source]) -> dict[str, list[str]]:
    found = {}
    for report in (each for each in reports if is_report(each, OPERATOR_ORIGINS)):
        try:
            for entry in json.loads(bytes(report.data)):
                trace, tosa = entry["torch_info"].get("node_trace"), entry["tosa_info"]
                # A transposition belongs to the node that needs it, and may hold that node's input.
                if trace and isinstance(trace, list) and tosa["operator_name"] != "Op.TRANSPOSE":
                    found[str(tosa["node_name"])] = [str(trace[-1]["name"])]
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise InspectorError(
                f"{report.name} is damaged. Lower again to write it, or remove it."
            ) from None
    return found
