"""The folder that a capture writes, whether its program ran, failed, or is yet to run on a device."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from inspector.device.errors import RunError
from inspector.device.interface import Trace
from inspector.device.layouts import laid_out_for, raw_input_files
from inspector.errors import InspectorError
from inspector.findings import FilePath, remark
from inspector.formats.captured_runs import CapturedRun, RanOn, to_document
from inspector.formats.etdump import read_dump
from inspector.formats.program import read_program
from inspector.formats.source import Source, open_source
from inspector.lowering.lower import Artifact, Lowered
from inspector.storage.own_folder import OwnFolder

RECORD, PROGRAM, DUMP, BUFFER = "model.etrecord", "model.pte", "run.etdp", "run.bin"
PACKED_BUFFER, TIMING, LOG = "run.bin.gz", "timing.etdp", "run.log"
_scratch_folders: set[Path] = set()


def scratch_folder() -> Path:
    made = Path(tempfile.mkdtemp(prefix="etinspect-"))
    atexit.register(shutil.rmtree, made, ignore_errors=True)
    _scratch_folders.add(made)
    return made


def check_folder(out: Path, lowered: Lowered | None = None) -> None:
    """Raises where a capture would replace a file of the user's."""
    _folder(out).check((RECORD, PROGRAM, DUMP, BUFFER, TIMING, *(_program_files(lowered) if lowered else ())))


def write_capture(
    out: Path,
    lowered: Lowered,
    runs: Sequence[CapturedRun],
    traced: Trace,
    timing: bytes | None = None,
    ran_on: RanOn | None = None,
) -> list[Source]:
    contents = {**_trace_files(traced), **({TIMING: timing} if timing else {})}
    document = to_document(runs, traced.dump, ran_on, lowered.repairs)
    return _folder(out).write(_program_files(lowered, contents), document)


def write_for_device(out: Path, lowered: Lowered, runs: Sequence[CapturedRun]) -> list[Source]:
    """ExecuTorch's example runners read raw files, so the first run's inputs are written that way too."""
    plan = read_program(open_source(lowered.program)).methods[runs[0].method]
    raw = raw_input_files(laid_out_for(plan, runs[0].inputs))
    return _folder(out).write(_program_files(lowered, raw), to_document(runs, b"", None, lowered.repairs))


def keep_failed(
    out: Path, lowered: Lowered, runs: Sequence[CapturedRun], error: RunError, partial: Trace | None
) -> None:
    """Writes what there is of a run that failed, and adds to the error where that is."""
    error.explain(lowered.program, lowered.record, lowered.data.values())
    contents: dict[str, Artifact] = {LOG: (error.log or error.message).encode(errors="replace")}
    if partial:
        contents |= _trace_files(partial)
        # The inputs are trusted only where they list the same runs as the dump.
        runs = runs[: len(read_dump(open_source(partial.dump)).runs)] or runs
    document = to_document(runs, partial.dump if partial else b"", None, lowered.repairs)
    beside = out.resolve().parent / f"{out.resolve().name}-failed"
    for place in (out, beside, None):
        # Only an earlier failure gives way to this one.
        if place and _folder(place).has_contents() and not _folder(place).holds(LOG):
            continue
        target = place or Path(tempfile.mkdtemp(prefix="etinspect-failed-"))
        try:
            _folder(target).write(_program_files(lowered, contents), document)
        except InspectorError:
            # The run's own error matters more than why a folder cannot be written.
            continue
        code = "failed_capture_temporary" if target in _scratch_folders else "failed_capture_kept"
        code = "failed_capture_beside" if target != out and _folder(out).has_contents() else code
        where = remark(code, folder=FilePath(str(target)), out=FilePath(str(out)))
        error.restate(*error.found, where, original=error.original)
        return


def _folder(out: Path) -> OwnFolder:
    return OwnFolder(out, "inputs.pt", "capture")


def _program_files(lowered: Lowered, more: Mapping[str, Artifact] | None = None) -> dict[str, Artifact]:
    return {
        RECORD: lowered.record,
        PROGRAM: lowered.program,
        **(more or {}),
        **lowered.data,
        **lowered.reports,
    }


def _trace_files(traced: Trace) -> dict[str, Artifact]:
    is_packed = traced.debug_buffer is not None and traced.debug_buffer.suffix == ".gz"
    return {DUMP: traced.dump, PACKED_BUFFER if is_packed else BUFFER: traced.debug_buffer or b""}
