"""Tells what a file is by its content, and lists the files in folders and archives."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from inspector.errors import InspectorError
from inspector.formats.archive import Archive, gunzipped, is_tar, is_zip, tar_members
from inspector.formats.bundle import is_bundle
from inspector.formats.captured_runs import is_captured_runs
from inspector.formats.compiler_reports import is_report
from inspector.formats.data_file import is_data_file
from inspector.formats.etdump import is_dump
from inspector.formats.etrecord import is_record
from inspector.formats.program import is_program
from inspector.formats.serial_log import is_serial_log
from inspector.formats.source import Source, open_source
from inspector.formats.tensors.tensor_files import is_tensor_file

RECORD, DUMP, SERIAL_LOG = "an ETRecord", "an ETDump", "a serial log"
PROGRAM, BUNDLE, DATA = "a program", "a bundled program", "the weights of a program"
REPORT = "a compiler's report"
CAPTURED_RUNS, TENSORS = "the inputs of a capture", "a file of tensors"
ARCHIVE, OTHER, EMPTY, UNKNOWN = "an archive", "a file of another kind", "empty", "of no known format"
EXECUTORCH_KINDS = (RECORD, DUMP, SERIAL_LOG, PROGRAM, BUNDLE)

_OTHER_MAGIC = (b"\x89PNG\r\n", b"%PDF-", b"\x7fELF\x02", b"\x7fELF\x01", b"GIF89a")
_CONTROL_BYTES = bytes({*range(32), 127} - {9, 10, 13, 27})
_EXPECTED_BY_SUFFIX = {".etrecord": RECORD, ".etdp": DUMP, ".etdump": DUMP, ".pte": PROGRAM, ".bpte": BUNDLE}
TOKENIZER_FILE = "tokenizer.json"
_MAX_FOLDER_DEPTH = 3


def recognize(source: Source) -> str:
    if not len(source):
        return EMPTY
    tests = (
        *((RECORD, is_record), (DUMP, is_dump), (PROGRAM, is_program), (BUNDLE, is_bundle)),
        *((DATA, is_data_file), (ARCHIVE, is_tar)),
        *((CAPTURED_RUNS, is_captured_runs), (TENSORS, is_tensor_file), (ARCHIVE, is_zip)),
        *((SERIAL_LOG, is_serial_log), (REPORT, is_report), (OTHER, _is_foreign)),
    )
    return next((kind for kind, test in tests if test(source)), UNKNOWN)


def opened(source: Source) -> tuple[Source, str]:
    """The source, unpacked if it is one file compressed with gzip, and its kind."""
    source = source if is_tar(source) else gunzipped(source)
    return source, recognize(source)


def _is_foreign(source: Source) -> bool:
    head = bytes(source.data[:1024])
    if head.startswith(_OTHER_MAGIC):
        return True
    # Text holds no zero byte, and is UTF-8 or mostly ASCII. Raw tensors are not like that.
    foreign = len(head) - len(head.decode(errors="ignore").encode().translate(None, _CONTROL_BYTES))
    return b"\0" not in head and foreign <= len(head) // 10


def may_be_log(source: Source) -> bool:
    """Of the files in a folder, only these are searched: source code and notes quote errors too."""
    return Path(source.file_name).suffix.lower() in (".log", ".txt", ".out")


def expected_kind(source: Source) -> str | None:
    return _EXPECTED_BY_SUFFIX.get(Path(source.file_name).suffix.lower())


def refuse_if_misnamed(source: Source, kind: str) -> None:
    """A file called `run.etdp` that is no dump was meant to be one, so it is not passed over."""
    expected = expected_kind(source)
    if expected and kind in (EMPTY, OTHER, ARCHIVE):
        raise wrong_kind(source, kind, expected)


def wrong_kind(source: Source, kind: str, expected: str) -> InspectorError:
    if kind == EMPTY:
        return InspectorError(f"{source.name} is empty, where {expected} is expected. Copy the file again.")
    remedy = (
        "Check the order of the arguments"
        if kind in EXECUTORCH_KINDS
        else "Check that this is the right file"
    )
    return InspectorError(f"{source.name} is not {expected}: it is {kind}. {remedy}, and that it is whole.")


def files_in_folder(folder: Path, depth: int = 0) -> list[tuple[Source, str]]:
    """The folder's own files. Subfolders and archives count only where it has no ExecuTorch file itself."""
    try:
        entries = sorted(path for path in folder.iterdir() if not _is_hidden(path.name))
    except OSError as error:
        raise InspectorError(f"{folder} cannot be listed: {error.strerror}. Check its rights.") from None
    readable = {path.name: path for path in entries if path.is_file() and os.access(path, os.R_OK)}
    sources = (open_source(readable[name]) for name in _without_packed_copies(readable))
    # Each mapped file holds a file descriptor, so unrelated files are closed at once.
    found = list(_relevant(sources))
    if any(kind in EXECUTORCH_KINDS for _, kind in found) or depth >= _MAX_FOLDER_DEPTH:
        return found
    nested = [files_in_archive(source) for source, kind in found if kind == ARCHIVE]
    nested += [
        files_in_folder(path, depth + 1) for path in entries if path.is_dir() and not path.is_symlink()
    ]
    runs = [each for each in nested if any(kind in EXECUTORCH_KINDS for _, kind in each)]
    return found + [item for each in runs for item in each]


def files_in_archive(source: Source) -> list[tuple[Source, str]]:
    if is_zip(source):
        archive = Archive(source)
        return list(_relevant(map(archive.member, _wanted_members(archive.names))))
    members = tar_members(source)
    return list(_relevant(members[name] for name in _wanted_members(members)))


def _wanted_members(names: Collection[str]) -> list[str]:
    return _without_packed_copies([name for name in names if not any(map(_is_hidden, name.split("/")))])


def _without_packed_copies(names: Collection[str]) -> list[str]:
    """People keep run.etdp.gz beside the run.etdp that they unpacked from it."""
    packed = {f"{name}.gz" for name in names}
    return [name for name in names if name not in packed]


def _relevant(sources: Iterator[Source]) -> Iterator[tuple[Source, str]]:
    for source, kind in map(opened, sources):
        refuse_if_misnamed(source, kind)
        if kind != OTHER or may_be_log(source) or source.file_name == TOKENIZER_FILE:
            yield source, kind


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name in ("__MACOSX", "__pycache__")
