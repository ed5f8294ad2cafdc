"""Members of a zip as sources. A stored member is not copied, and none is written under its name."""

from __future__ import annotations

import mmap
import shutil
import struct
import tempfile
import zipfile
import zlib

from inspector.errors import InspectorError
from inspector.formats.source import Source

MAX_MEMBERS = 200_000
# Beyond this allowance a member may be MAX_RATIO times its packed size.
FREE_EXPANSION = 2**30
MAX_RATIO = 200
_IN_MEMORY = 2**24
_ZIP_ERRORS = (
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


class Archive:
    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            self._zip = zipfile.ZipFile(source.stream())
        except _ZIP_ERRORS:
            raise self._damaged("its table of contents is missing") from None
        # In a record that is cut off, zipfile finds the table of one of the zips stored inside it.
        if min((info.header_offset for info in self._zip.infolist()), default=0) != 0:
            raise self._damaged("its table of contents is missing")
        self._members = {info.filename: info for info in self._zip.infolist() if not info.is_dir()}
        expanded = sum(info.file_size for info in self._members.values())
        if len(self._members) > MAX_MEMBERS or expanded > FREE_EXPANSION + MAX_RATIO * len(source):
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
        except _ZIP_ERRORS as error:
            raise self._damaged(f"member {name!r} cannot be read ({error})") from None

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
            with tempfile.TemporaryFile() as spool:
                shutil.copyfileobj(packed, spool, 2**20)
                spool.flush()
                return memoryview(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))

    def _damaged(self, cause: str) -> InspectorError:
        return InspectorError(f"{self.source.name} is cut off or damaged: {cause}. Copy the file again.")


def _checksum(member: Source) -> int:
    checksum = 0
    for start in range(0, len(member), _IN_MEMORY):
        checksum = zlib.crc32(member.data[start : start + _IN_MEMORY], checksum)
        member.release_pages(start, _IN_MEMORY)
    return checksum
