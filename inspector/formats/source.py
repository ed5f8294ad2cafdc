"""Paths, bytes and open files, all seen as one named buffer."""

from __future__ import annotations

import io
import mmap
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from inspector.errors import InspectorError
from inspector.findings import FilePath, Finding, remark

UNNAMED = "the given bytes"
# The files that this process has opened.
_opened: set[tuple[int, ...]] = set()
# Of those, the text files that were used. Their content does not tell them from an earlier output.
_used_texts: set[tuple[int, ...]] = set()


@dataclass(frozen=True, eq=False)
class Source:
    """A file's content under the name that messages use. Files on disk are mapped, not read."""

    name: str
    data: memoryview = field(repr=False)
    path: Path | None = None
    # Where `data` starts in the mapped file, for a part of one.
    base: int = 0

    def __len__(self) -> int:
        return len(self.data)

    @property
    def file_name(self) -> str:
        return self.name.replace("\\", "/").rpartition("/")[2]

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(_ViewReader(self.data))

    def part(self, name: str, start: int, length: int) -> Source:
        return Source(name, self.data[start : start + length], base=self.base + start)

    def release_pages(self, start: int, length: int) -> None:
        """Let the system take back mapped pages, so that a huge file does not stay resident."""
        mapping = self.data.obj
        if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            lead = (self.base + start) % mmap.PAGESIZE
            first = self.base + start - lead
            if length > 0 and 0 <= first < len(mapping):
                mapping.madvise(mmap.MADV_DONTNEED, first, length + lead)


def file_note(code: str, name: str, /, **data: Any) -> Finding:
    """A remark about the file of that name."""
    return remark(code, file=FilePath(name), **data).about(names=[FilePath(name)])


SourceLike = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Source


def open_source(given: SourceLike, label: str = UNNAMED) -> Source:
    """`label` stands in for the name of content that has none."""
    if isinstance(given, Source):
        return given
    if isinstance(given, bytes | bytearray | memoryview):
        return Source(label, memoryview(given).cast("B").toreadonly())
    if isinstance(given, str | os.PathLike):
        return _map_file(Path(given).expanduser())
    if hasattr(given, "read"):
        return _read_open_file(given, label)
    raise InspectorError(f"Cannot read a {type(given).__name__}. Pass a path, bytes or an open binary file.")


def was_opened(path: Path) -> bool:
    """Whether this process has opened the file as a source, under any of its names."""
    return _identity(path) in _opened


def mark_as_used_text(source: Source) -> None:
    if source.path:
        _used_texts.add(_identity(source.path))


def is_used_text(path: Path) -> bool:
    return _identity(path) in _used_texts


def _identity(path: Path) -> tuple[int, ...]:
    """The time of the last change is part of it, because a new file may get a deleted one's inode."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _map_file(path: Path) -> Source:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InspectorError(f"{path} is a folder. Name the file in it.")
        if not stat.S_ISREG(status.st_mode):
            raise InspectorError(f"{path} is not a regular file. Save its content to a file first.")
        _opened.add(_identity(path))
        if status.st_size == 0:
            return Source(str(path), memoryview(b""), path)
        with path.open("rb") as file:
            return Source(str(path), memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), path)
    except FileNotFoundError:
        raise InspectorError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InspectorError(
            f"{path} cannot be read: {error.strerror}. Check the path and its rights."
        ) from None


def _read_open_file(file: IO[bytes], label: str) -> Source:
    name = getattr(file, "name", None)
    name = name if isinstance(name, str) else label
    if isinstance(file, io.TextIOBase):
        raise InspectorError(f"{name} is open as text. Open it with mode 'rb'.")
    try:
        # A buffer that was just written stands at its end.
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        return Source(name, memoryview(file.read()))
    except (OSError, ValueError) as error:
        raise InspectorError(
            f"{name} cannot be read: {error}. Pass a file that is open for reading."
        ) from None


class _ViewReader(io.RawIOBase):
    """`io.BytesIO` would copy a mapped file whole."""

    def __init__(self, data: memoryview) -> None:
        self._data = data
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, target: Any) -> int:
        chunk = self._data[self._position : self._position + len(target)]
        target[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)
