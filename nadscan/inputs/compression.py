"""Readers of compressed data, by its first bytes.

The standard library's hand over all that precedes a cut in the stream. The faster ones behind
xopen drop their last buffer, which for a small file is everything.
"""

import bz2
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)

_READ_BYTES = 1 << 16


class _Streams(io.BufferedIOBase):
    """One after another. bz2.open and lzma.open take a damaged later one for the end."""

    def __init__(self, file: io.BufferedIOBase, start: Callable[[], Any]) -> None:
        self._file, self._start, self._stream = file, start, start()

    def readinto1(self, buffer: Any, /) -> int:
        unpacked = b""
        while not unpacked:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):  # xz allows padding between streams.
                    if not (packed := self._file.read1(_READ_BYTES)):
                        return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (packed := self._file.read1(_READ_BYTES)):
                raise EOFError
            unpacked = self._stream.decompress(packed, len(buffer))
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)


# Their own `readinto1` may go on to read when it holds data, which a failure then loses.
class _Gzip(gzip.GzipFile):
    readinto1 = io.BufferedIOBase.readinto1


class _Zstd(zstd.ZstdFile):
    readinto1 = io.BufferedIOBase.readinto1  # type: ignore[assignment]


DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: _Gzip(fileobj=file, mode="rb"),
    b"BZh": lambda file: _Streams(file, bz2.BZ2Decompressor),
    b"\xfd7zXZ\x00": lambda file: _Streams(file, lzma.LZMADecompressor),
    b"\x28\xb5\x2f\xfd": _Zstd,
    b"\x50\x2a\x4d\x18": _Zstd,  # pzstd begins with a skippable frame.
}
