"""Refuses to compare where the files cannot support a comparison. Needs no torch, so it is quick."""

from __future__ import annotations

from dataclasses import dataclass

from inspector.errors import InspectorError
from inspector.findings import Cause, FilePath, Finding, doubt
from inspector.formats.debug_buffer import is_blank, needed_length
from inspector.formats.etdump import Dump
from inspector.formats.etrecord import Record
from inspector.formats.files import Files
from inspector.formats.source import Source


@dataclass(frozen=True)
class Evidence:
    record: Record
    dump: Dump
    buffer: Source
    # What limits the comparison from the start.
    doubts: tuple[Finding, ...]


def gather_evidence(files: Files) -> Evidence:
    dump, record = files.dump, files.record
    if dump is None or record is None:
        given = ", ".join(name for _, name in files.names())
        absent = "ETRecord" if record is None else "ETDump"
        remedy = (
            "that export wrote (generate_etrecord=True)"
            if record is None
            else "that the device wrote, with its debug buffer"
        )
        raise InspectorError(
            f"There is no {absent} beside {given}, so nothing can be compared. Add the {absent} {remedy}."
        )
    if not record.maps:
        raise InspectorError(
            f"{record.name} has no map from instructions to nodes, so no tensor can be paired. "
            "Write it again from what to_executorch() returns."
        )
    if not dump.runs:
        raise InspectorError(f"{dump.name} holds no run. Write the dump after executing a method.")
    if dump not in files.traced_dumps:
        untraced = doubt("only_timings", dump=FilePath(dump.name))
        return Evidence(record, dump, Source(dump.name, memoryview(b"")), (untraced,))
    buffer = files.debug_buffer
    if buffer is None:
        raise InspectorError(
            f"The debug buffer of {dump.name} is missing: the dump says where each tensor lies, and that "
            "file holds their bytes. Add it, or name it with --debug-buffer, or debug_buffer= in Python."
        )
    needed = needed_length(dump, buffer)
    # A model can give nothing but zeros, which only the digest of a capture shows.
    if (
        needed
        and is_blank(buffer, min(needed, len(buffer)))
        and not files.is_as_captured(dump, buffer, needed)
    ):
        state = "holds only zeros" if len(buffer) else "is empty"
        raise InspectorError(
            f"The debug buffer {buffer.name} {state}. Write it after the run, and copy it again."
        )
    name = FilePath(buffer.name)
    cut = doubt("buffer_cut_off", Cause.FILES, buffer=name, length=len(buffer), needed=needed).about(
        names=[name]
    )
    return Evidence(record, dump, buffer, (cut,) if len(buffer) < needed else ())


def foreign_buffer(evidence: Evidence) -> InspectorError:
    return InspectorError(
        f"{evidence.buffer.name} does not belong to {evidence.dump.name}: nearly every tensor in it is "
        "unrelated to the ones before it. Pass the debug buffer that was written with this dump."
    )
