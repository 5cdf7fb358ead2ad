"""Find input files, and open them or standard input as decompressed byte streams."""

import errno
import io
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from nadscan.core.errors import InputError
from nadscan.inputs.compression import DAMAGE, DECOMPRESSORS

STANDARD_INPUT = "-"
REWRITTEN = "it was truncated or rewritten during the scan"
MAX_DAMAGE_BYTES = 64 << 20  # How far a reader searches for the next packet or line.

_HEAD_BYTES, _ZEROS_STEP_BYTES = 8, 1 << 20
_COMPARED_BYTES = 4096
_MAX_COMPRESSION_LAYERS = 3


@dataclass(frozen=True)
class Source:
    path: str
    found_in: str = ""  # The folder or archive that the user named, if not this file.
    opened: Any = None  # An object with `readinto1`, if the path must not be opened again.
    folder: str = ""  # The base of a relative path, for a process with another working directory.
    listed_bytes: int = field(default=0, compare=False)  # Its size when the scan began.
    shown_as: str = ""  # Its name in messages, if it is a copy from an archive.
    dated_us: int = 0  # When it was last written, if that is not the file's own time.
    is_optional: bool = False  # If it cannot be read, it is skipped without an error.
    hidden: tuple[str, ...] = field(default=(), compare=False)  # Dot files in `found_in`.

    @cached_property
    def file(self) -> Path:
        return Path(self.folder, self.path)

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.shown_as or self.path

    @property
    def size_bytes(self) -> int | None:
        """None for anything but a regular file. Such a source can be read only once."""
        with suppress(OSError, ValueError):
            if self.path != STANDARD_INPUT and not self.opened:
                status = self.file.stat()
                return status.st_size if stat.S_ISREG(status.st_mode) else None
        return None

    @property
    def modified_us(self) -> int:
        """The modification time, or the current time for anything but a regular file."""
        modified_ns = time.time_ns() if self.size_bytes is None else self.file.stat().st_mtime_ns
        return self.dated_us or modified_ns // 1000


def find_sources(paths: Iterable[str | Source]) -> list[Source]:
    """Return the named files and the files in the named folders, without duplicates."""
    sources: dict[str, Source] = {}
    for path in paths:
        for source in [path] if isinstance(path, Source) else files_in(path) or [Source(path)]:
            sources.setdefault(os.path.realpath(source.path), source)
    return [
        replace(source, listed_bytes=source.listed_bytes or source.size_bytes or 0)
        for source in sources.values()
    ]


def files_in(folder: str) -> list[Source]:
    found: list[str] = []
    if folder == STANDARD_INPUT or not os.path.isdir(folder):  # noqa: PTH112
        return []
    visited, hidden = set(), list[str]()
    # A folder that cannot be listed is kept as a source, so that opening it reports the cause.
    # Links are followed because Zeek's folder of current logs is one.
    for parent, children, files in os.walk(
        folder, onerror=lambda error: found.append(error.filename), followlinks=True
    ):
        is_new = os.path.realpath(parent) not in visited
        visited.add(os.path.realpath(parent))
        names = [name for name in children + files if is_new and not is_finder_file(name)]
        hidden += (str(Path(parent, name)) for name in names if name.startswith("."))
        children[:] = sorted(name for name in children if is_new and not name.startswith("."))
        paths = (str(Path(parent, name)) for name in files if not name.startswith("."))
        found.extend(path for path in paths if not _is_special(path))
    passed_over = tuple(sorted(hidden))
    return [Source(path, found_in=folder, hidden=passed_over) for path in sorted(found)]


def is_finder_file(name: str) -> bool:
    """macOS leaves these beside the files that it shows or copies."""
    return name == ".DS_Store" or name.startswith("._")


def _is_special(path: str) -> bool:
    """Whether this is a pipe, socket or device, which could block its reader for ever."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


class Stream(io.BufferedIOBase):
    """A byte stream that allows peeking, even on a pipe.

    A read error ends the stream early and is kept in `failure`, so that readers and their buffers
    deliver everything that came before it.
    """

    def __init__(
        self,
        inner: Any,
        on_read: Callable[[int], None] = lambda size: None,
        compressed: "Stream | None" = None,  # The stream that `inner` decompresses.
    ) -> None:
        self._inner, self._on_read, self._compressed = inner, on_read, compressed
        self.failure: str | None = None
        self._unread = b""
        self.plain_file: IO[bytes] | None = None  # The file itself, if uncompressed and seekable.
        self.head = self.peek(_HEAD_BYTES)

    def peek(self, size: int) -> bytes:
        """Return the next bytes without consuming them."""
        ahead = self.read(size)
        self._unread = ahead + self._unread
        return ahead

    def unread(self, data: bytes) -> None:
        """Put these bytes before the next ones."""
        self._unread = data + self._unread
        self.head = self.peek(_HEAD_BYTES)

    def peek1(self, size: int) -> bytes:
        """Like `peek`, but block at most once, and so perhaps return fewer bytes."""
        buffered, self._unread = self._unread, b""
        self._unread = buffered + self.read1(size)
        return self._unread[:size]

    def skip_zeros(self, max_bytes: int) -> int:
        """Skip and count the leading zeros left when a log is truncated while its writer runs."""
        count = 0
        while count < max_bytes and (part := self.read1(_ZEROS_STEP_BYTES)):
            rest = part.lstrip(b"\0")
            count += len(part) - len(rest)
            if rest:
                self._unread = rest + self._unread
                break
        self.head, self.plain_file = self.peek(_HEAD_BYTES), None
        return count

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        buffer = bytearray(size if size >= 0 else io.DEFAULT_BUFFER_SIZE)
        return bytes(memoryview(buffer)[: self.readinto1(buffer)])

    def read(self, size: int | None = -1, /) -> bytes:
        parts = []
        remaining = sys.maxsize if size is None or size < 0 else size
        while remaining and (part := self.read1(min(remaining, 1 << 20))):
            parts.append(part)
            remaining -= len(part)
        return b"".join(parts)

    def readinto1(self, buffer: Any, /) -> int:
        if self._unread:
            size = min(len(buffer), len(self._unread))
            buffer[:size], self._unread = self._unread[:size], self._unread[size:]
            return size
        if self.failure:
            return 0
        try:
            size = int(self._inner.readinto1(buffer))
        except EOFError:
            self.failure = "the compressed data is cut off"
        except (*DAMAGE, OSError) as error:  # bzip2 reports damage as an OSError with no code.
            self.failure = getattr(error, "strerror", None) or "the compressed data is damaged"
        else:
            self._on_read(size)
            if size:
                return size
        self.failure = (self._compressed and self._compressed.failure) or self.failure
        return 0


class _CheckedFile:
    """A regular file that raises an error at EOF if it has been truncated or rewritten."""

    def __init__(self, file: Any, listed_bytes: int) -> None:
        self._file, self._min_bytes = file, max(listed_bytes, os.fstat(file.fileno()).st_size)
        self._head = os.pread(file.fileno(), _COMPARED_BYTES, 0)

    def readinto1(self, buffer: Any, /) -> int:
        size, fd = int(self._file.readinto1(buffer)), self._file.fileno()
        if not size and (
            os.fstat(fd).st_size < max(self._min_bytes, self._file.tell())
            or os.pread(fd, len(self._head), 0) != self._head
        ):
            raise OSError(errno.EIO, REWRITTEN)
        return size


def _is_regular(file: IO[bytes]) -> bool:
    try:
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except OSError:  # Python's standard input may be no file at all.
        return False


@contextmanager
def open_source(
    source: Source, on_read: Callable[[int], None] = lambda size: None
) -> Iterator[Stream]:
    """Open a source, decompressing it. `on_read` gets the size of each read from the raw file."""
    if source.path == STANDARD_INPUT and not sys.stdin:
        raise InputError("it is closed")
    with ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if source.path == STANDARD_INPUT else None
            file = source.opened or file or stack.enter_context(source.file.open("rb"))
            is_regular = not source.opened and _is_regular(file)
            checked = _CheckedFile(file, source.listed_bytes) if is_regular else file
        except IsADirectoryError:
            raise InputError("the folder holds no files") from None
        except OSError as error:
            raise InputError(error.strerror) from None
        stream = Stream(checked, on_read)
        stream.plain_file = file if source.size_bytes else None
        for _ in range(_MAX_COMPRESSION_LAYERS):
            for magic, decompress in DECOMPRESSORS.items():
                if stream.head.startswith(magic):
                    stream = Stream(stack.enter_context(decompress(stream)), compressed=stream)
                    break
        yield stream
