"""Members of zip, tar and gzip files as sources. None is written under its own name."""

from __future__ import annotations

import gzip
import itertools
import mmap
import struct
import tarfile
import tempfile
import zipfile
import zlib
from typing import IO

from inspector.errors import InspectorError
from inspector.formats.source import Source

MAX_MEMBERS = 200_000
# Beyond this allowance a member may be MAX_RATIO times its packed size.
FREE_EXPANSION = 2**30
MAX_RATIO = 200
_IN_MEMORY = 2**24
_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def is_zip(source: Source) -> bool:
    return bytes(source.data[:4]) in (b"PK\x03\x04", b"PK\x05\x06")


def is_gzip(source: Source) -> bool:
    # The last byte holds flags, of which tools set only that for a file name.
    return bytes(source.data[:4]) in (b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08")


def is_tar(source: Source) -> bool:
    """Also where it is compressed with gzip."""
    try:
        head = gzip.GzipFile(fileobj=source.stream()).read(512) if is_gzip(source) else source.data[:512]
    except _ARCHIVE_ERRORS:
        return False
    return bytes(head[257:262]) == b"ustar"


def gunzipped(source: Source) -> Source:
    """The content of a gzip file. Any other source comes back as it is."""
    if not is_gzip(source):
        return source
    try:
        with gzip.open(source.stream()) as packed:
            content = _spooled(packed, source)  # type: ignore[arg-type]
    except _ARCHIVE_ERRORS as error:
        raise _damaged(source, str(error)) from None
    return Source(f"{source.name}/{source.file_name.removesuffix('.gz')}", content)


def tar_members(source: Source) -> dict[str, Source]:
    """The regular files, by name. Links and devices are left out."""
    plain = gunzipped(source)
    try:
        with tarfile.open(fileobj=plain.stream(), mode="r:") as archive:
            entries = list(itertools.islice(archive, MAX_MEMBERS + 1))
    except _ARCHIVE_ERRORS as error:
        raise _damaged(source, str(error)) from None
    files = [each for each in entries if each.isfile()]
    if len(entries) > MAX_MEMBERS or any(each.issparse() for each in files):
        raise InspectorError(
            f"{source.name} has sparse members, or over {MAX_MEMBERS:,}. "
            "Unpack it yourself and pass the folder."
        )
    return {
        each.name: plain.part(f"{source.name}/{each.name}", each.offset_data, each.size) for each in files
    }


def _size_limit(source: Source) -> int:
    return FREE_EXPANSION + MAX_RATIO * len(source)


def _spooled(packed: IO[bytes], source: Source) -> memoryview:
    """Unpacks into a temporary file with no name, so that a large member need not fit in memory."""
    with tempfile.TemporaryFile() as spool:
        while chunk := packed.read(2**20):
            spool.write(chunk)
            if spool.tell() > _size_limit(source):
                raise InspectorError(
                    f"{source.name} unpacks to over {_size_limit(source):,} bytes, which is past the limit. "
                    "If you trust it, unpack it yourself."
                )
        spool.flush()
        return memoryview(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ) if spool.tell() else b"")


def _damaged(source: Source, cause: str) -> InspectorError:
    return InspectorError(f"{source.name} is cut off or damaged: {cause}. Copy the file again.")


class Archive:
    """A zip. A member that is stored without compression is not copied."""

    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            self._zip = zipfile.ZipFile(source.stream())
        except _ARCHIVE_ERRORS:
            raise _damaged(self.source, "its table of contents is missing") from None
        # In a record that is cut off, zipfile finds the table of one of the zips stored inside it.
        if min((info.header_offset for info in self._zip.infolist()), default=0) != 0:
            raise _damaged(self.source, "its table of contents is missing")
        self._members = {info.filename: info for info in self._zip.infolist() if not info.is_dir()}
        expanded = sum(info.file_size for info in self._members.values())
        if len(self._members) > MAX_MEMBERS or expanded > _size_limit(source):
            raise InspectorError(
                f"{source.name} would unpack to {expanded:,} bytes in {len(self._members):,} members, "
                "which is past the limit. If you trust it, unpack it yourself and pass the folder."
            )

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def member(self, name: str, *, verify: bool = True) -> Source:
        info = self._members[name]
        label = f"{self.source.name}/{name}"
        try:
            if info.compress_type == zipfile.ZIP_STORED and not info.flag_bits & 1:
                return self._stored(info, label, verify)
            if info.compress_type != zipfile.ZIP_DEFLATED or info.flag_bits & 1:
                raise InspectorError(
                    f"{label} is encrypted or packed by a method other than deflate. "
                    "Unpack the archive yourself and pass the folder."
                )
            return Source(label, self._inflated(info))
        except _ARCHIVE_ERRORS as error:
            raise _damaged(self.source, f"member {name!r} cannot be read ({error})") from None

    def _stored(self, info: zipfile.ZipInfo, label: str, verify: bool) -> Source:
        if info.header_offset < 0:
            raise ValueError("it starts before the file")
        lengths = struct.unpack_from("<HH", self.source.data, info.header_offset + 26)
        member = self.source.part(label, info.header_offset + 30 + sum(lengths), info.file_size)
        if len(member) != info.file_size or (verify and _checksum(member) != info.CRC):
            raise ValueError("wrong checksum")
        return member

    def _inflated(self, info: zipfile.ZipInfo) -> memoryview:
        with self._zip.open(info) as packed:
            if info.file_size <= _IN_MEMORY:
                return memoryview(packed.read(info.file_size + 1))
            return _spooled(packed, self.source)


def _checksum(member: Source) -> int:
    checksum = 0
    for start in range(0, len(member), _IN_MEMORY):
        checksum = zlib.crc32(member.data[start : start + _IN_MEMORY], checksum)
        member.release_pages(start, _IN_MEMORY)
    return checksum
