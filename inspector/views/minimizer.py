"""The minimizer's search as sections, from the document that `minimize --json` writes."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from inspector.findings import MATCH
from inspector.minimizer.result import SearchResult
from inspector.views.render.audience import Audience
from inspector.views.render.columns import ALLOWANCE, MODULE, OPERATOR, OWN_ERROR, SOURCE, STATUS
from inspector.views.render.findings import finding_rows
from inspector.views.render.terminal import short_list
from inspector.views.render.text import printable
from inspector.views.view import View
from inspector.views.wording import counted, number
from inspector_widgets.page import Page
from inspector_widgets.search_figure import search_plot
from inspector_widgets.sections import Column, Entries, Entry, Notes, Section, Table, Text

Document = Mapping[str, Any]
_TRIAL_COLUMNS = [
    *(Column("number", "Lowering", "integer"), Column("purpose", "Purpose"), Column("outcome", "Outcome")),
    *(
        Column("nodes", "Nodes", "integer", bar=True),
        Column("first", "From", "code"),
        Column("last", "To", "code"),
    ),
    *(Column("rel_l2", "Error", "error"), ALLOWANCE, Column("seconds", "Seconds", "number")),
]
_EXPOSED_COLUMNS = [
    STATUS,
    Column("aten_nodes", "ATen nodes", "code"),
    OPERATOR,
    MODULE,
    SOURCE,
    OWN_ERROR,
    ALLOWANCE,
]


def search_view(result: SearchResult, saved: Path | None = None) -> View[SearchResult]:
    """`saved` is the folder of the reproduction."""
    document = partial(_document, result)
    return View(result, lambda audience: _outline(document(audience), saved, audience), document)


def _document(result: SearchResult, audience: Audience) -> dict[str, Any]:
    def in_words(row: Document) -> dict[str, Any]:
        return audience.row(row) | {"message": audience.paragraph(row["message"]) or ""}

    tried = result.search.workaround
    return {
        "verdict": result.verdict,
        "lowerings": len(result.trials),
        "culprits": list(map(in_words, result.culprits)),
        "nodes": len(result.search.units),
        "notes": list(map(audience.sentence, result.notes)),
        "findings": finding_rows(result.findings, audience),
        "keep_off": tried and {"nodes": result.nodes_to_keep_off, "outcome": tried.kind},
        "exposing_changed_result": result.search.exposing_changed_result,
        "exposed": list(map(audience.row, result.exposed)),
        "trials": list(map(in_words, result.trials)),
    }


def _outline(document: Document, saved: Path | None, audience: Audience) -> Page:
    culprits = document["culprits"]
    # Without a culprit, the first note is the reason for the verdict.
    headline = document["notes"][:1] if not culprits and document["verdict"] != MATCH else []
    sections: list[Section | Callable[[], Section]] = [
        Entries([*map(_culprit, culprits), *(Entry([each]) for each in headline)]),
        Text([*_workaround(document["keep_off"]), *(_reproduction(saved, audience) if culprits else ())]),
        Notes([each for each in document["notes"] if each not in headline]),
    ]
    if trials := [{**each, "number": at} for at, each in enumerate(document["trials"], 1)]:
        sections += [
            partial(search_plot, trials),
            Table(_TRIAL_COLUMNS, trials, group="Lowerings", detail=True),
        ]
    if exposed := sorted(document["exposed"], key=lambda row: row["status"] == "ok"):
        changed = "changed" if document["exposing_changed_result"] else "did not change"
        caption = f"Each is replayed from the values before it. Exposing them {changed} the final result."
        sections.append(Table(_EXPOSED_COLUMNS, exposed, caption=caption, group="Inner values", detail=True))
    found = counted(len(culprits), "culprit") if culprits else "no finding"
    searched = f"{counted(document['nodes'], 'node')}, {counted(document['lowerings'], 'lowering')}"
    return Page("Minimizer", f"{found} among {searched}", document["verdict"], sections=sections)


def _error_text(culprit: Document) -> str:
    if culprit["rel_l2"] is None:
        return str(culprit["kind"])
    allowed = "" if culprit["allowance"] is None else f", allowed {number(culprit['allowance'], 0)}"
    return f"error {number(culprit['rel_l2'])}{allowed}"


def _culprit(row: Document) -> Entry:
    names = short_list(row["aten_nodes"], 4) + ("" if row["minimal"] else " (not minimal)")
    operators = row["op"] if len(row["aten_nodes"]) <= 4 else None
    return Entry(
        [names, row["module"], operators, row["source"], _error_text(row)], row["message"].splitlines(), "bad"
    )


def _workaround(tried: Document | None) -> list[str]:
    if tried is None:
        return []
    if tried["outcome"] == "pass":
        return [f"Workaround, verified: lower with inspector.keep_off(partitioner, {tried['nodes']!r})."]
    return [
        f"Keeping {short_list(tried['nodes'])} off the backend does not help ({tried['outcome']}): "
        "the fault is in a pass or a portable kernel, or there is another culprit."
    ]


def _reproduction(saved: Path | None, audience: Audience) -> list[str]:
    if saved is None:
        return [audience.format("No reproduction was written. For one, use {--out DIR|save(folder)}.")]
    # Without source, the names within the folder still say what to do.
    folder = saved if audience.source else Path()
    return [
        f"Reproduce it: python {shlex.quote(str(folder / 'reproduce.py'))}",
        f"Report it:    {folder / 'report.md'}",
    ]


def bug_report(
    culprit: Document, *, graph: str, settings: Mapping[str, str], versions: Mapping[str, str], on_host: bool
) -> str:
    def block(text: str) -> str:
        return "\n".join(f"    {printable(line)[:300]}" for line in text.splitlines())

    if culprit["rel_l2"] is None:
        symptom = f"This graph runs in eager PyTorch, and ends in a {culprit['kind']} under ExecuTorch."
    else:
        symptom = f"ExecuTorch and eager PyTorch disagree on this graph: relative L2 {_error_text(culprit)}."
    how = (
        "Run `python reproduce.py`, which needs only torch and executorch."
        if on_host
        else "This was seen on a device: run `minimal.bpte` there. `reproduce.py` runs on the host."
    )
    lowered_with = "\n".join(f"{name} = {value}" for name, value in settings.items())
    parts = [
        f"# {culprit['kind'].capitalize()}: {printable(short_list(culprit['op'].split(', '), 4))}",
        symptom,
        block(graph),
        culprit["message"] and "What happens:\n\n" + block(culprit["message"]),
        lowered_with and "Lowered with:\n\n" + block(lowered_with),
        "## To reproduce",
        f"{how} `minimal.pt2` is the exported program, `input_0.pt` holds its inputs, and `output_ref_0.pt` "
        "PyTorch's outputs.",
        "## Versions",
        "\n".join(f"- {name} {version}" for name, version in versions.items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
