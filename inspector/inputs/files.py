"""Reads the files in a folder that look like inputs, and says which of them fit no method."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from inspector.errors import InspectorError
from inspector.findings import Finding, Quoted
from inspector.formats.cases import CASE_FILE
from inspector.formats.files import Files
from inspector.formats.source import Source, file_note
from inspector.inputs.calls import Call, GraphSignatures, read_calls
from inspector.inputs.values import InputMismatchError
from inspector.ir.graph import ExportedGraph

Graphs = Mapping[str, ExportedGraph]
_RAW_SUFFIXES = (".bin", ".raw")


def calls_in_files(files: Files, graphs: Graphs) -> Iterator[Call]:
    """The runs that fit one of the graphs, which are by method."""
    for _, outcome in _read(files, graphs):
        yield from outcome if isinstance(outcome, list) else ()


def unused_input_files(files: Files, graphs: Graphs) -> list[Finding]:
    return [
        file_note("unused_inputs", source.name, reason=outcome)
        for source, outcome in _read(files, graphs)
        if isinstance(outcome, Quoted)
    ]


def _read(files: Files, graphs: Graphs) -> Iterator[tuple[Source, list[Call] | Quoted]]:
    """A file holds one run or several. Numbered files that do not may hold one argument each."""
    raw = [each for each in files.found_buffers if each.file_name.lower().endswith(_RAW_SUFFIXES)]
    sources = [each for each in (*files.found_tensors, *raw) if "input" in each.file_name.lower()]
    series: dict[str, list[Source]] = {}
    for source in sorted(sources, key=lambda each: [int(n) for n in re.findall(r"\d{1,9}", each.file_name)]):
        series.setdefault(re.sub(r"\d+", "#", source.name), []).append(source)
    for members in series.values():
        first = _calls_or_reason(members[0], graphs)
        if isinstance(first, list) and CASE_FILE.fullmatch(members[0].file_name):
            continue  # These are test cases.
        together = _calls_or_reason(members, graphs) if isinstance(first, Quoted) and members[1:] else None
        if isinstance(together, list):
            yield members[0], together
        else:
            yield members[0], first
            yield from ((each, _calls_or_reason(each, graphs)) for each in members[1:])


def _calls_or_reason(given: Source | Sequence[Source], graphs: Graphs) -> list[Call] | Quoted:
    try:
        calls = [_fitted(call, graphs) for call in read_calls(given, GraphSignatures(graphs))]
    except (InspectorError, InputMismatchError) as error:
        return Quoted(str(error))
    return calls


def _fitted(call: Call, graphs: Graphs) -> Call:
    """A batch often has more keys than the model takes, such as its labels."""
    mismatch = InputMismatchError(f"the record has no method {call.method!r}")
    for graph in (graph for name, graph in graphs.items() if call.method in ("", name)):
        names = {each.name for each in graph.user_inputs}
        trimmed = replace(call, kwargs={key: each for key, each in call.kwargs.items() if key in names})
        if trimmed.fits(graph):
            return trimmed
        try:
            call.bind(graph)
        except InputMismatchError as error:
            mismatch = error
        else:
            return call
    raise mismatch
