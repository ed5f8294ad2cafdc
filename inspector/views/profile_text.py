"""A profile, and a comparison of two, for the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inspector.profile.analysis import Analysis, Row
from inspector.profile.comparison import MINOR, SAME, TimeComparison
from inspector.profile.delegation import delegation, partitions
from inspector.profile.events import LOADING
from inspector.profile.memory import allocator_rows
from inspector.profile.totals import totals
from inspector.views import profile_rows as tables
from inspector.views.profile_rows import byte_size, number, percent
from inspector.views.terminal import short_source
from inspector.views.text import printable
from inspector.views.wording import counted

_Cell = Callable[[Any], str]
_Column = tuple[str, str, _Cell]
_Columns = Sequence[_Column]
_WIDEST_TEXT = 40


def _text(value: Any) -> str:
    shown = printable("" if value is None else " ".join(value) if isinstance(value, list) else value)
    return shown if len(shown) <= _WIDEST_TEXT else f"{shown[:17]}…{shown[-22:]}"


def _file_line(source: str | None) -> str:
    return _text(short_source(source))


def _integer(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def _error(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}"


def _figures(*keys: str) -> _Columns:
    return [(key, key, number) for key in keys]


_SHARE = ("share", "share", percent)
_INSTRUCTION = ("instruction", "#", _integer)
_MODULE, _SOURCE = ("module", "module", _text), ("source", "source", _file_line)


def _table(title: str, columns: _Columns, rows: Sequence[Row], top: int) -> Iterator[str]:
    if not rows:
        return
    if len({row.get("method") for row in rows} - {None}) > 1:
        columns = [("method", "method", _text), *columns]
    shown = rows[:top] if top else rows
    lines = [" "] * (len(shown) + 1)
    for key, label, cell in columns:
        cells = [label, *(cell(row[key]) for row in shown)]
        if any(cells[1:]):
            pad, width = str.ljust if cell in (_text, _file_line) else str.rjust, max(map(len, cells))
            lines = [f"{line} {pad(text, width)} " for line, text in zip(lines, cells, strict=True)]
    yield from ("", title + (f" ({len(shown)} of {len(rows):,})" if len(shown) < len(rows) else ""))
    yield from (line.rstrip() for line in lines)


def headline(analysis: Analysis) -> list[str]:
    unit, _ = analysis.display
    runs = counted(analysis.run_count, "run")
    aside = f" after {analysis.selection.set_aside} to warm up" if analysis.selection.set_aside else ""
    lines = [f"PROFILE  {runs}{aside}, in {unit} ({analysis.timings.clock})" if analysis.dumps else "PROFILE"]
    kinds = totals(analysis, "kind")
    for row in tables.readable(analysis, tables.method_summaries(analysis)):
        spread = ", ".join(f"{key} {number(row[key])}" for key in ("mean", "p90", "min", "max"))
        lines.append(f"  {printable(row['method'] or 'A run')} takes {number(row['p50'])} {unit}")
        lines[-1] += f" (median of {row['count']:,}; {spread})" if row["count"] > 1 else ""
        shares = [
            f"{each['kind']} {percent(each['share'])}"
            for each in kinds
            if each["method"] == row["method"] and each["share"]
        ]
        lines += ["    " + ", ".join(shares)] if shares else []
    loading = tables.readable(analysis, (row for row in analysis.rows if row["kind"] == LOADING))
    if loading:
        lines.append(f"  Loading takes {number(sum(row['self'] or 0 for row in loading))} {unit}")
    lines += [
        f"  {printable(plan.method)} plans {byte_size(plan.planned)} in "
        f"{counted(len(plan.arenas), 'arena')}; at most {byte_size(plan.peak)} is in use, "
        f"at instruction {plan.peak_instruction}"
        for plan in analysis.memory
    ]
    return lines


def profile_text(
    analysis: Analysis, keys: Sequence[str] = (), top: int = 10, errors: Sequence[Row] = ()
) -> str:
    """`top` limits each table's rows; 0 shows them all."""
    lines = headline(analysis)
    rows: list[Row] = [
        row | {"name": tables.event_label(row)} for row in tables.readable(analysis, analysis.rows)
    ]
    timed = [row for row in rows if row["self"] is not None and row["kind"] != LOADING]
    spread = ("p50", "p90") if analysis.run_count > 1 else ()
    first = [_INSTRUCTION, ("name", "event", _text), _MODULE]
    lines += _table(
        "Events by self time",
        [*first, *_figures("self"), _SHARE, *_figures(*spread), _SOURCE],
        sorted(timed, key=lambda row: -row["self"]),
        top,
    )
    apart = [
        *first,
        *_figures("mean", "min", "max"),
        ("unit", "unit", _text),
        ("timing", "what it is", _text),
    ]
    lines += _table(
        "Reported by backends, in no total", apart, [row for row in rows if row["self"] is None], top
    )
    for key in keys or (("module", "op") if analysis.has_graph else ("op",)):
        label = _SOURCE if key == "source" else (key, key, _text)
        columns = [label, *_figures("mean"), _SHARE, *_figures(*spread, *["self"] * (key == "module"))]
        lines += _table(
            f"Time in a run by {key}", columns, tables.readable(analysis, totals(analysis, key)), top
        )
    lines += _delegation(analysis, top)
    allocators = [
        ("allocator", "allocator", _text),
        ("block", "during", _text),
        ("allocations", "count", _integer),
    ]
    sizes = [("bytes", "total", byte_size), ("largest", "largest", byte_size)]
    lines += _table("Allocators", [*allocators, *sizes], allocator_rows(analysis.dumps), top)
    worst = sorted(tables.readable(analysis, errors), key=lambda row: (not row["culprit"], -row["p50"]))
    columns = [_INSTRUCTION, ("op", "op", _text), _MODULE, *_figures("p50"), _SHARE]
    columns += [("own_rel_l2", "own error", _error), ("rel_l2", "accumulated", _error)]
    lines += _table("Time and error", [*columns, ("culprit", "", lambda flag: "culprit" * flag)], worst, top)
    return "\n".join(lines)


def _delegation(analysis: Analysis, top: int) -> Iterator[str]:
    calls = sorted(tables.readable(analysis, partitions(analysis)), key=lambda row: -row["mean"])
    nodes = ("aten_nodes", "nodes", lambda names: _integer(len(names) or None))
    columns = [
        _INSTRUCTION,
        ("backend", "backend", _text),
        _MODULE,
        nodes,
        *_figures("mean", "unexplained"),
        _SHARE,
    ]
    yield from _table("Partitions", columns, calls, top)
    operators = tables.readable(analysis, delegation(analysis))
    columns = [("op", "op", _text), ("nodes", "nodes", _integer), *_figures("mean"), _SHARE]
    if analysis.timings.runs:
        fallbacks = [row for row in operators if row["fallback"]]
        yield from _table("Not delegated", [*columns, ("kernels", "kernels", _text)], fallbacks, top)
    else:
        yield from _table("What runs where", [("backend", "backend", _text), *columns], operators, top)


def comparison_text(analysis: Analysis, comparison: TimeComparison, top: int = 10) -> str:
    unit, _ = analysis.display
    lines = [f"{comparison.verdict.upper()}  against the baseline, in {unit} ({analysis.timings.clock})"]
    lines += [
        "  " + printable(tables.comparison_sentence(row))
        for row in tables.readable(analysis, comparison.methods)
    ]
    rows = [
        row
        | {"ratio": tables.change_text(row)}
        | {
            f"{side}range": f"{number(row[f'{side}p25'])}–{number(row[f'{side}p75'])}"
            for side in ("", "baseline_")
        }
        for row in tables.readable(analysis, comparison.rows)
        if row["verdict"] not in (SAME, MINOR) or not top
    ]
    columns: list[_Column] = [("name", comparison.by, _text), *[_MODULE] * (comparison.by == "node")]
    columns += [("baseline_p50", "baseline", number), ("baseline_range", "p25–p75", str)]
    columns += [
        ("p50", "now", number),
        ("range", "p25–p75", str),
        ("ratio", "change", str),
        ("verdict", "verdict", _text),
    ]
    return "\n".join([*lines, *_table("Largest changes", columns, rows, top)])


def tensors_text(rows: Sequence[Row], top: int = 10) -> str:
    differing = [row for row in rows if row["max_abs"] != 0]
    columns: list[_Column] = [_INSTRUCTION, ("name", "tensor", _text), _MODULE, ("run", "run", _integer)]
    columns += [("rel_l2", "relative L2", _error), ("max_abs", "largest", _error), _SOURCE]
    worst = sorted(differing, key=lambda row: -row["rel_l2"])
    summary = f"Both sides logged {counted(len(rows), 'tensor')}, of which {len(differing):,} differ."
    return "\n".join([summary, *_table("Largest differences", columns, worst, top)])
