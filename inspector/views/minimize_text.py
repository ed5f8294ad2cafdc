"""A search in words, from the document that `minimize --json` writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from inspector.views.terminal import short_list
from inspector.views.text import printable
from inspector.views.wording import counted, number

Document = Mapping[str, Any]


def error_text(culprit: Document) -> str:
    if culprit["rel_l2"] is None:
        return str(culprit["kind"])
    allowed = "" if culprit["allowance"] is None else f", allowed {number(culprit['allowance'], 0)}"
    return f"error {number(culprit['rel_l2'])}{allowed}"


def workaround_text(document: Document) -> str | None:
    tried = document["keep_off"]
    if tried is None:
        return None
    if tried["outcome"] == "pass":
        return f"Workaround, verified: lower with inspector.keep_off(partitioner, {tried['nodes']!r})."
    return (
        f"Keeping {short_list(tried['nodes'])} off the backend does not help ({tried['outcome']}): "
        "the fault is in a pass or a portable kernel, or there is another culprit."
    )


def minimize_text(document: Document, *, with_notes: bool = True) -> str:
    culprits = document["culprits"]
    found = counted(len(culprits), "culprit") if culprits else "no finding"
    searched = f"{counted(document['nodes'], 'node')}, {counted(document['lowerings'], 'lowering')}"
    lines = [f"{document['verdict'].upper()}  {found} among {searched}"]
    for each in culprits:
        few = len(each["aten_nodes"]) <= 4
        names = short_list(each["aten_nodes"], 4) + " (not minimal)" * (not each["minimal"])
        place = [names, each["module"], each["op"] if few else None, each["source"], error_text(each)]
        lines.append("  " + "   ".join(filter(None, place)))
        lines += [f"    {line}" for line in each["message"].splitlines()]
    lines += [f"  {line}" for line in filter(None, [workaround_text(document)])]
    lines += [f"Note: {note}" for note in document["notes"] if with_notes]
    return "\n".join(map(printable, lines))


def bug_report(
    culprit: Document, *, graph: str, settings: Mapping[str, str], versions: Mapping[str, str], on_host: bool
) -> str:
    def block(text: str) -> str:
        return "\n".join(f"    {printable(line)[:300]}" for line in text.splitlines())

    if culprit["rel_l2"] is None:
        symptom = f"This graph runs in eager PyTorch, and ends in a {culprit['kind']} under ExecuTorch."
    else:
        symptom = f"ExecuTorch and eager PyTorch disagree on this graph: relative L2 {error_text(culprit)}."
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
