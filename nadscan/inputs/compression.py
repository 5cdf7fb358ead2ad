"""Choose a decompressor by a file's magic bytes.

The standard library's readers return all the data before a truncation. The faster ones that xopen
uses drop their last buffer, which for a small file is everything.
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


class _MultiStream(io.BufferedIOBase):
    """Reads concatenated streams. bz2.open and lzma.open treat a damaged later stream as EOF."""

    def __init__(self, file: io.BufferedIOBase, new_stream: Callable[[], Any]) -> None:
        self._file, self._new_stream, self._stream = file, new_stream, new_stream()

    def readinto1(self, buffer: Any, /) -> int:
        output = b""
        while not output:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):  # xz allows padding between streams.
                    if not (data := self._file.read1(_READ_BYTES)):
                        return 0
                self._stream = self._new_stream()
            elif self._stream.needs_input and not (data := self._file.read1(_READ_BYTES)):
                raise EOFError
            output = self._stream.decompress(data, len(buffer))
        buffer[: len(output)] = output
        return len(output)


# The inherited `readinto1` may read on while it holds data, and loses that data if the read fails.
class _Gzip(gzip.GzipFile):
    readinto1 = io.BufferedIOBase.readinto1


class _Zstd(zstd.ZstdFile):
    readinto1 = io.BufferedIOBase.readinto1  # type: ignore[assignment]


DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": lambda file: _Gzip(fileobj=file, mode="rb"),
    b"BZh": lambda file: _MultiStream(file, bz2.BZ2Decompressor),
    b"\xfd7zXZ\x00": lambda file: _MultiStream(file, lzma.LZMADecompressor),
    b"\x28\xb5\x2f\xfd": _Zstd,
    b"\x50\x2a\x4d\x18": _Zstd,  # pzstd begins with a skippable frame.
}
