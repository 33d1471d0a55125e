"""Opens the members of a zip with ISA-L, which inflates several times as fast as `zipfile`."""

import copy
import io
import struct
import zipfile
from typing import IO, Any, cast

from isal import igzip

GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.compress_type != zipfile.ZIP_DEFLATED or not member.file_size:
        return archive.open(member)
    return cast(IO[bytes], igzip.open(_AsGzip(archive, member)))


class _AsGzip(io.RawIOBase):
    """A member's deflated bytes, framed as gzip so that its checksum and size are checked."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._archive, self._as_stored = archive, copy.copy(member)
        self._as_stored.compress_type = zipfile.ZIP_STORED
        self._as_stored.file_size = member.compress_size
        del self._as_stored.CRC
        self._trailer = struct.pack("<II", member.CRC, member.file_size % 2**32)
        self.seek(0)

    def readinto(self, buffer: Any) -> int:
        data = next(filter(None, (piece.read(len(buffer)) for piece in self._pieces)), b"")
        buffer[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """A gzip reader only ever rewinds."""
        if offset or whence != io.SEEK_SET:
            raise io.UnsupportedOperation("seek")
        deflated = self._archive.open(self._as_stored)
        self._pieces = (io.BytesIO(GZIP_HEADER), deflated, io.BytesIO(self._trailer))
        return 0
