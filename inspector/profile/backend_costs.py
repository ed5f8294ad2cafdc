"""What backends count on clocks of their own, or estimate when they compile, by node, module and line."""

from __future__ import annotations

from collections.abc import Iterator

from inspector.backends import backend_of
from inspector.backends.portable import PORTABLE
from inspector.errors import InspectorError
from inspector.profile.analysis import Analysis, Row
from inspector.profile.places import Place, place_of
from inspector.profile.totals import MODEL_LABEL, UNKNOWN_LABEL

_FIGURES = ("cost", "unit", "share", "estimated", "macs", "sram")
_KEYS = ("op", "module", "source")


def cost_columns(key: str | None) -> tuple[str, ...]:
    about = (key,) if key else ("instruction", "name", *_KEYS, "aten_nodes")
    return ("method", "backend", *about, *_FIGURES)


def backend_costs(analysis: Analysis, key: str | None = None) -> list[Row]:
    """The largest first. A share is of all that one backend counts for a method in that unit."""
    if key not in (None, *_KEYS):
        raise InspectorError(f"Cannot total by {key!r}. Choose from {', '.join(_KEYS)}.")
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in (*_measured(analysis), *_estimated(analysis)):
        groups.setdefault((row["method"], row["backend"], row["unit"], row["estimated"]), []).append(row)
    found = []
    for rows in groups.values():
        whole = sum(row["cost"] for row in rows)
        for row in sorted(_totals(rows, key) if key else rows, key=lambda row: -row["cost"]):
            row["share"] = row["cost"] / whole if whole else None
            found.append({column: row[column] for column in cost_columns(key)})
    return found


def _about(method: str | None, instruction: int | None, name: str, place: Place) -> Row:
    where = {"op": place.op, "module": place.module, "source": place.source, "backend": place.backend}
    return {
        "method": method,
        "instruction": instruction,
        "name": name,
        "aten_nodes": list(place.aten_nodes),
        **where,
    }


def _measured(analysis: Analysis) -> Iterator[Row]:
    """Events that nest are in the profile's own totals already."""
    for event, place, row in zip(analysis.timings.events, analysis.places, analysis.rows, strict=True):
        backend = backend_of(place.backend or "")
        is_counted = (
            event.delegate_id is not None and not event.nested and event.unit not in ("bytes", "count")
        )
        if is_counted and (place.pairing or backend.is_operator(event.name)):
            runs = len(analysis.timings.runs.get(event.method, ())) or row["count"]
            figures = {
                "cost": row["p50"] * row["count"] / runs,
                "unit": event.unit,
                "macs": None,
                "sram": None,
            }
            # An operator that the backend added has no nodes, and is not the whole partition.
            own = place if place.pairing else Place(backend.operator_of(event.name), place.backend)
            about = _about(event.method, event.instruction, event.name, own)
            yield about | figures | {"estimated": event.timing == "estimate"}


def _estimated(analysis: Analysis) -> Iterator[Row]:
    for name, known in analysis.maps.items():
        calls = known.instructions.values()
        for backend in sorted({each.backend for each in calls} - {PORTABLE}):
            assert known.method is not None
            partitions = {each.instruction: each.nodes for each in calls if each.backend == backend}
            for layer in backend_of(backend).estimates_in(known.method.reports, partitions):
                # Among several methods, a layer that has no place here may be another method's.
                if layer.nodes or len(known.method.record.methods) == 1:
                    place = place_of(known.method, layer.nodes, backend)
                    figures = {"cost": layer.cycles, "macs": layer.macs, "sram": layer.sram}
                    about = _about(name, layer.instruction, layer.name, place)
                    yield about | figures | {"unit": "cycles", "estimated": True}


def _totals(rows: list[Row], key: str) -> Iterator[Row]:
    """Memory is reused from layer to layer, so its total is the peak."""
    by_label: dict[str, list[Row]] = {}
    for row in rows:
        by_label.setdefault(UNKNOWN_LABEL if row[key] is None else row[key] or MODEL_LABEL, []).append(row)
    for label, members in by_label.items():
        figures = {
            column: None if members[0][column] is None else combine(each[column] for each in members)
            for column, combine in (("cost", sum), ("macs", sum), ("sram", max))
        }
        yield members[0] | figures | {key: label}
