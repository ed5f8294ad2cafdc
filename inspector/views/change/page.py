"""A comparison of two builds as a page and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from inspector.comparison import result, statuses
from inspector.comparison.result import ASPECT_COLUMNS, Aspect, BuildChange
from inspector.findings import Severity
from inspector.views.change.entries import finding_entries
from inspector.views.profile.sizes import treemap_plot
from inspector.views.render.audience import Audience
from inspector.views.render.columns import METHOD, MODULE, OPERATOR, SOURCE
from inspector.views.render.findings import finding_rows
from inspector.views.render.terminal import byte_size, byte_unit, decimal
from inspector.views.view import Explorable, View
from inspector.views.wording import number
from inspector_widgets.page import Page
from inspector_widgets.profile_figures import changes_figure
from inspector_widgets.sections import Column, KeyFigure, KeyFigures, Plot, Section, Table, Tone

Sections = list[Section | Callable[[], Section]]
_GATES = (result.OUTPUTS, result.TIME, result.SIZE, result.MEMORY)
_LABELS = {result.SIZE: "File size", result.MEMORY: "Planned memory"}
_PART_TITLES = {
    result.TIME: "Time by module",
    result.SIZE: "Size by module",
    result.MEMORY: "Tensors at the peak of planned memory",
}
_MAX_BARS, _BAR_HEIGHT = 10, 28


def change_view(change: BuildChange) -> View[BuildChange]:
    def explorer(audience: Audience) -> Explorable:
        page = _outline(change, audience)
        return Explorable(replace(page, sections=[*page.sections, *_details(change, audience)]))

    return View(
        change,
        partial(_outline, change),
        partial(_document, change),
        lambda _: (ASPECT_COLUMNS, [each.as_row() for each in change.aspects]),
        explorer,
        change.new.methods,
    )


def layer_rows(change: BuildChange, audience: Audience) -> list[dict[str, Any]]:
    return [
        audience.row(
            {"method": edit.method, "change": edit.change, "detail": audience.clause(edit.detail)}
            | {
                key: getattr(edit.layer, key)
                for key in ("module", "op", "source", "aten_node", "instruction")
            }
        )
        for edit in change.edits
    ]


def part_rows(change: BuildChange, audience: Audience) -> list[dict[str, Any]]:
    return [
        audience.row({"aspect": each.aspect, "method": each.method, **part})
        for each in change.aspects
        for part in each.parts
    ]


def _document(change: BuildChange, audience: Audience) -> dict[str, Any]:
    return {
        "verdict": change.verdict,
        "thresholds": vars(change.thresholds),
        "rows": [each.as_row() for each in change.aspects],
        "layers": layer_rows(change, audience),
        "parts": part_rows(change, audience),
        "timings": [{"method": each.method, **vars(each.timing)} for each in change.aspects if each.timing],
        "findings": finding_rows(change.findings, audience),
    }


def _outline(change: BuildChange, audience: Audience) -> Page:
    """Short enough for a comment on a pull request."""
    has_methods = len({each.method for each in change.aspects} - {None}) > 1
    # A language model has many methods that only return a constant.
    shown = [
        each for each in change.aspects if each.status != statuses.SAME or not _returns_constant(change, each)
    ]
    figures = [_figure(change, each, has_methods) for each in shown]
    columns = [*([METHOD] if has_methods else []), MODULE, OPERATOR, Column("change", "What")]
    columns += [Column("detail", "How"), SOURCE]
    layers = sorted(layer_rows(change, audience), key=lambda row: row["change"] == "backend")
    sections: Sections = [
        KeyFigures(figures),
        finding_entries(change.findings, replace(audience, folders=False)),
        Table(columns, layers, title="Changed layers"),
    ]
    return Page("Two builds", _summary(change, audience), change.verdict, sections=sections)


def _returns_constant(change: BuildChange, aspect: Aspect) -> bool:
    plan = change.new.plans.get(aspect.method or "")
    return plan is not None and not plan.instructions


def _summary(change: BuildChange, audience: Audience) -> str:
    def aspects_with(severity: Severity) -> str:
        found = (a.aspect for a in change.aspects if any(f.severity is severity for f in a.findings))
        return ", ".join(dict.fromkeys(found))

    worse, unsure = aspects_with(Severity.FAULT), aspects_with(Severity.DOUBT)
    said = [f"Regressed: {worse}"] * bool(worse) + [f"Not settled: {unsure}"] * bool(unsure)
    names = [str(PurePath(*PurePath(each.name).parts[-2:])) for each in (change.new, change.old)]
    summary = ". ".join(said) or "Nothing got worse"
    return f"{summary} ({names[0]} against {names[1]})" if audience.source else summary


def _figure(change: BuildChange, aspect: Aspect, has_methods: bool) -> KeyFigure:
    label = _LABELS.get(aspect.aspect, aspect.aspect.capitalize())
    label += f" of {aspect.method}" if has_methods and aspect.method else ""
    return KeyFigure(label, *_value_and_detail(change, aspect), _tone(aspect))


def _tone(aspect: Aspect) -> Tone:
    if aspect.status in (statuses.WORSE, statuses.CHANGED):
        return "bad" if aspect.aspect in _GATES else "warning"
    return (
        "warning"
        if aspect.status == statuses.UNKNOWN
        else "good"
        if aspect.status == statuses.BETTER
        else "plain"
    )


def _value_and_detail(change: BuildChange, aspect: Aspect) -> tuple[str, str]:
    old, new, status = aspect.old, aspect.new, aspect.status
    if old is None or new is None:
        return status, ""
    if aspect.aspect == result.OUTPUTS:
        return status, f"{number(new)} apart as relative L2" if new else "equal to the bit"
    if aspect.aspect not in _GATES:
        what = "kernel calls outside delegates" if aspect.aspect == result.DELEGATION else "to link"
        return status, f"{new:,} {what}" if old == new else f"{old:,} → {new:,} {what}"
    show = _formatter(aspect)
    if old == new:
        return status, show(new)
    detail = f"{show(old)} → {show(new)}"
    if (timing := aspect.timing) and timing.interval:
        low, high = (decimal(each) for each in timing.interval)
        detail += f", {low} to {high} times as long"
    growth = "" if not old else f", {new / old:,.1f}×" if new >= 2 * old else f", {new / old - 1:+.1%}"
    return status + growth, detail


def _unit(aspect: Aspect) -> tuple[str, float]:
    """The unit in which the aspect's amounts read well, and how much one of it is."""
    largest = max(aspect.old or 0, aspect.new or 0)
    if aspect.aspect != result.TIME:
        return byte_unit(largest)
    if any(each.get("unit") == "cycles" for each in aspect.findings):
        return "cycles", 1
    return ("s", 1) if largest >= 10 else ("ms", 1e-3) if largest >= 1e-3 else ("us", 1e-6)


def _formatter(aspect: Aspect) -> Callable[[float], str]:
    unit, size = _unit(aspect)
    if aspect.aspect == result.TIME:
        return lambda amount: f"{decimal(amount / size)} {unit}"
    return lambda amount: byte_size(int(amount))


def _details(change: BuildChange, audience: Audience) -> Iterator[Section | Callable[[], Section]]:
    """What only a browser shows: each difference by module, and the bytes of both builds."""
    drawn = [each for each in change.aspects if each.parts and each.aspect in _PART_TITLES]
    for aspect in drawn:
        yield _parts_plot(aspect, list(map(audience.row, aspect.parts)), half=len(drawn) > 1)
    for aspect in (each for each in change.aspects if each.aspect == result.KERNELS):
        rows = [
            audience.row(part) | {"now": "needed" if part["new"] else "not needed"} for part in aspect.parts
        ]
        columns = [Column("name", "Kernel or backend", "code"), Column("now", "Now"), SOURCE]
        yield Table(columns, rows, title="What the app must link", half=len(drawn) == 3)
    for title, build in (("Bytes of the old build", change.old), ("Bytes of the new build", change.new)):
        if change.new.plans and change.old.plans:
            yield replace(treemap_plot(build.sizes), title=title, half=True, caption="")


def _parts_plot(aspect: Aspect, parts: Sequence[Mapping[str, Any]], *, half: bool) -> Plot:
    show, (unit, size) = _formatter(aspect), _unit(aspect)
    bars = [
        {
            "label": part["name"],
            "change": (part["new"] - part["old"]) / size,
            "text": f"{show(part['old'])} → {show(part['new'])}",
            "hover": [part["name"], part["source"], f"{show(part['old'])} → {show(part['new'])}"],
        }
        for part in parts[:_MAX_BARS]
    ]
    return Plot(
        changes_figure(bars, f"New minus old ({unit})"),
        title=_PART_TITLES[aspect.aspect]
        + (f": {aspect.method}" if aspect.method not in (None, "forward") else ""),
        caption=f"The {_MAX_BARS} largest of {len(parts):,} changes." if len(parts) > _MAX_BARS else "",
        height=90 + _BAR_HEIGHT * len(bars),
        half=half,
    )
