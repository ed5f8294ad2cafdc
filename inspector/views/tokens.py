"""A comparison of tokens as sections, as JSON and as a table."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from inspector.findings import Severity, verdict_of
from inspector.tokens.result import Best, TokenComparison, TokenRow
from inspector.views.render.audience import Audience
from inspector.views.render.findings import finding_rows
from inspector.views.view import View
from inspector.views.wording import HIDDEN, counted, number
from inspector_widgets.page import Page
from inspector_widgets.sections import (
    Column,
    Entries,
    Entry,
    Link,
    Notes,
    Plot,
    Section,
    ShadedText,
    Span,
    Table,
)
from inspector_widgets.token_figures import error_map

# The shade of a token grows with the logarithm of its KL divergence between these.
_FAINT_KL, _DARK_KL = 1e-4, 1.0
_TOKEN_COLUMNS = ("device_token", "reference_token", "float_token")
_BEST_COLUMNS = [
    Column("rank", "Rank", "integer"),
    Column("device", "Device", "code"),
    Column("device_share", "Probability", "percent"),
    Column("reference", "Reference", "code"),
    Column("reference_share", "Probability", "percent"),
]
_AGREEMENT_COLUMNS = [
    Column("sides", "Compared"),
    Column("same", "Same top token", "percent"),
    *(Column(key, f"{key} KL", "error") for key in ("Mean", "Median", "99%", "Largest")),
]


def tokens_view(comparison: TokenComparison, *, linked: bool = False) -> View[TokenComparison]:
    """`linked` is for a tab beside the diff's rows."""
    return View(
        comparison,
        partial(_outline, comparison, linked),
        partial(_document, comparison),
        lambda audience: (comparison.columns, _rows(comparison, audience)),
    )


def _rows(comparison: TokenComparison, audience: Audience) -> list[dict[str, Any]]:
    """Tokens are the values of a tensor, and spell out the prompt."""
    hidden = {} if audience.values else {name: None for name in _TOKEN_COLUMNS if name in comparison.columns}
    return [{name: getattr(row, name) for name in comparison.columns} | hidden for row in comparison.rows]


def _document(comparison: TokenComparison, audience: Audience) -> dict[str, Any]:
    first = comparison.first_difference
    return {
        "first_difference": first and first.position,
        "findings": finding_rows(comparison.findings, audience),
        "rows": _rows(comparison, audience),
    }


def _outline(comparison: TokenComparison, linked: bool, audience: Audience) -> Page:
    first, findings = comparison.first_difference, comparison.findings

    def link(run: int, layer: str = "") -> Link | None:
        row = comparison.diff_rows.get((run, layer), comparison.diff_rows.get((run, "")))
        return Link(row=row) if linked and row is not None else None

    def text(token: int) -> str:
        return comparison.texts.get(token, f" {token}") if audience.values else " ·"

    # Beside the diff's rows, its findings stand above the tab already. They have no row of ours.
    own = [each for each in findings if each.rows or not linked]
    headline = [each for each in own if each.severity in (Severity.FAULT, Severity.WARNING)]
    sections: list[Any] = [
        Entries([Entry([audience.sentence(each)]) for each in headline]),
        ShadedText(
            list(_spans(comparison, text, link)),
            title="The device's text",
            caption="Darker tokens have a larger KL divergence. A marked one is not the reference's choice.",
        ),
    ]
    if first:
        best = [_best_row(rank, first, text, audience) for rank in range(len(first.device_best))]
        title = f"At position {first.position}, where the reference's margin is {first.margin:.3g}"
        sections.append(Table(_BEST_COLUMNS, best, title=title))
    sections.append(Table(_AGREEMENT_COLUMNS, list(_agreement(comparison.rows)), title="Agreement"))
    sections += [partial(_layer_map, comparison, link)] if comparison.layer_errors else []
    sections += [partial(_slot_map, comparison)] if comparison.slot_errors else []
    sections.append(Notes([audience.sentence(each) for each in own if each not in headline]))
    same = sum(row.device_token == row.reference_token for row in comparison.rows)
    summary = f"The same token at {same:,} of {counted(len(comparison.rows), 'position')}"
    return Page("Tokens", summary, verdict_of(findings), sections=sections)


def _spans(comparison: TokenComparison, text: Any, link: Any) -> Iterator[Span]:
    """The text that the device was given, then its last choice. A row shades the token that it chose."""
    chosen = {row.position + 1: row for row in comparison.rows}
    given = {position: token for run in comparison.given.values() for position, token in run}
    last = comparison.rows[-1]
    for position, token in sorted((given | {last.position + 1: last.device_token}).items()):
        row = chosen.get(position)
        if row is None:
            yield Span(text(token), 0.0, f"Position {position}, given")
            continue
        shade = math.log(min(max(row.kl, _FAINT_KL), _DARK_KL) / _FAINT_KL) / math.log(_DARK_KL / _FAINT_KL)
        choices = f"device {text(row.device_token)!r}, reference {text(row.reference_token)!r}"
        note = f"Run {row.run}, position {row.position}: KL {number(row.kl)}; {choices}"
        yield Span(text(token), shade, note, row.device_token != row.reference_token, link(row.run))


def _best_row(rank: int, row: TokenRow, text: Any, audience: Audience) -> dict[str, Any]:
    def cells(side: str, best: Best) -> dict[str, Any]:
        token, share = best[rank]
        return {
            side: repr(text(token)) if audience.values else HIDDEN,
            f"{side}_share": share if audience.values else None,
        }

    return {"rank": rank + 1, **cells("device", row.device_best), **cells("reference", row.reference_best)}


def _agreement(rows: Sequence[TokenRow]) -> Iterator[dict[str, Any]]:
    floats = [
        (row.float_kl, row.float_token == row.reference_token) for row in rows if row.float_kl is not None
    ]
    devices = [(row.kl, row.device_token == row.reference_token) for row in rows]
    graph = "quantized" if floats else "recorded graph"
    for sides, pairs in ((f"float → {graph}", floats), (f"{graph} → device", devices)):
        if kls := sorted(kl for kl, _ in pairs):
            yield {
                "sides": sides,
                "same": statistics.fmean(same for _, same in pairs),
                "Mean": statistics.fmean(kls),
                "Median": statistics.median(kls),
                "99%": kls[math.ceil(0.99 * len(kls)) - 1],
                "Largest": kls[-1],
            }


def _layer_map(comparison: TokenComparison, link: Any) -> Section:
    layers = comparison.layer_errors
    steps = sorted({step for errors in layers.values() for step in errors})
    figure = error_map(
        {name: [errors.get(step) for step in steps] for name, errors in layers.items()},
        [p for _, p in steps],
        "Position",
    )
    links = [link(run, name) for name in layers for run, _ in steps]
    caption = "The accumulated error of each layer's output. A fault shows from its layer and position on."
    return Plot(figure, _height(len(layers)), links, title="Error by layer and position", caption=caption)


def _slot_map(comparison: TokenComparison) -> Section:
    used = max(position for run in comparison.given.values() for position, _ in run) + 1
    damaged = (
        slot + 1 for errors in comparison.slot_errors.values() for slot, error in enumerate(errors) if error
    )
    count = max(used, max(damaged, default=0))
    figure = error_map(
        {name: errors[:count] for name, errors in comparison.slot_errors.items()}, range(count), "Slot"
    )
    return Plot(
        figure,
        _height(len(comparison.slot_errors)),
        title="The cache's error by slot",
        caption="After the last run.",
    )


def _height(rows: int) -> int:
    return 90 + min(26 * rows, max(420, 11 * rows))
