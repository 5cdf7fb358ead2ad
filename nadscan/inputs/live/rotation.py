"""Find the unread files that log rotation has made of a followed file.

A generation is what the log held between two rotations, whatever its file is now called.
"""

import errno
import os
import re
import shutil
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from nadscan.core.addresses import ADDRESS
from nadscan.inputs.sources import Source, Stream, open_source

HEAD_BYTES = 1 << 16

_MAX_REMEMBERED = 32
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


class Progress(NamedTuple):
    """How far one generation of a log has been read."""

    head: bytes = b""  # Its first bytes, which survive renaming, copying and compression.
    position: int = 0


class Fingerprint(NamedTuple):
    """Identifies one generation of a log by its bytes up to the end of its first row."""

    size: int = 0  # Zero if it has no row yet.
    checksum: int = 0

    @classmethod
    def of(cls, head: bytes) -> "Fingerprint":
        address = ADDRESS.search(head.decode("latin-1"))
        size = head.find(b"\n", address.end()) + 1 if address else 0
        return cls(size, zlib.crc32(head[:size]))

    def matches(self, head: bytes) -> bool:
        return zlib.crc32(head[: self.size]) == self.checksum


class Checkpoint(NamedTuple):
    """What a scan tells the next one about a followed file."""

    read_until_ns: int  # When it last had nothing left to read.
    generation: Fingerprint = Fingerprint()  # The one that it was reading.


class _Stamp(NamedTuple):
    """A file's identity, which changes with its content or permissions but not with its name."""

    inode: int
    size: int
    changed_ns: int
    mode: int


class RotatedFiles:
    def __init__(self, path: Path, since_ns: int | None) -> None:
        self._path, self._names = path, _rotated_names(path)
        self._folders = [path.parent]
        self._read: deque[Progress] = deque(maxlen=_MAX_REMEMBERED)
        stamps = self._listed().values()
        # The files that need not be opened again.
        self._seen = {stamp for stamp in stamps if since_ns is None or stamp.changed_ns < since_ns}
        # What was rotated before the scan began may be compressed later, which keeps its time.
        self._old_times_ns = {stamp.changed_ns for stamp in self._seen}

    def find_renamed(self, file: IO[bytes]) -> None:
        """Also look in the folder that this file was moved to, as by logrotate's olddir."""
        with suppress(OSError):
            folder = Path(f"/proc/self/fd/{file.fileno()}").readlink().parent
            self._add_folder(folder, os.fstat(file.fileno()).st_mtime_ns)

    def find_copy(self, generation: Fingerprint) -> bool:
        """Look for a generation in the folders nearby, and return whether it is in one.

        Files are compared by content, as another host's logs may have the same names.
        """
        if not generation.size:
            return True
        nearby = (self._path.parent, self._path.resolve().parent.parent)
        for folder in [*self._folders, *(one for parent in nearby for one in _entries(parent))]:
            for path in self._listed([folder]):
                with suppress(OSError), path.open("rb", buffering=0) as file:
                    if generation.matches(head_of(file)):
                        self._add_folder(folder, os.fstat(file.fileno()).st_mtime_ns)
                        return True
        return False

    def _add_folder(self, folder: Path, since_ns: int) -> None:
        """Watch this folder too. Files there from before `since_ns` count as already read."""
        if folder.resolve() not in map(Path.resolve, self._folders):
            self._folders.append(folder)
            old = [one for one in self._listed([folder]).values() if one.changed_ns < since_ns]
            self._seen.update(old)
            self._old_times_ns.update(stamp.changed_ns for stamp in old)

    def remember(self, progress: Progress) -> None:
        if progress.head:
            self._read.append(progress)

    def progress_in(self, head: bytes) -> Progress:
        """Return how far a file with this head, or a longer or shorter copy, has been read."""
        matches = (p for p in self._read if head.startswith(p.head) or p.head.startswith(head))
        return max(matches, key=lambda progress: progress.position, default=Progress())

    def give_up(self, path: Path) -> None:
        if stamp := self._listed().get(path):
            self._seen.add(stamp)

    def open_unread(self, held: Sequence[IO[bytes]]) -> list[IO[bytes]]:
        """Open unread files, decompressed and oldest first. After an OSError, all stay unread."""
        listed, inodes = self._listed(), {os.fstat(file.fileno()).st_ino for file in held}
        self._seen &= set(listed.values())
        new = {
            path: stamp
            for path, stamp in listed.items()
            if stamp not in self._seen and stamp.inode not in inodes
            if path.suffix not in _COMPRESSED or stamp.changed_ns not in self._old_times_ns
        }
        found: dict[Path, IO[bytes]] = {}
        with ExitStack() as undo:
            # A plain file sorts before its compressed copy, which may not be complete yet.
            for path in sorted(new):
                try:
                    if file := self._open_if_unread(path, [*held, *found.values()]):
                        found[path] = undo.enter_context(file)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(path)) from None
            undo.pop_all()
        self._seen.update(new.values())
        return [found[path] for path in sorted(found, key=lambda path: new[path].changed_ns)]

    def _open_if_unread(self, path: Path, held: Sequence[IO[bytes]]) -> IO[bytes] | None:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb", buffering=0))
            head = head_of(file)
            position = self.progress_in(head).position
            if path.suffix in _COMPRESSED:
                # Only a small file is worth decompressing just to look for rows that came late.
                is_large = len(head) == HEAD_BYTES
                if is_large and (position >= HEAD_BYTES or head in map(head_of, held)):
                    return None
                with _stream(file) as stream:
                    file = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, file)
                    file.flush()
            return reopened(file) if size_of(file) > position else None

    def _listed(self, folders: Sequence[Path] = ()) -> dict[Path, _Stamp]:
        stamps = {}
        for path in (path for folder in folders or self._folders for path in _entries(folder)):
            with suppress(OSError):
                if self._names.fullmatch(path.name) and path.is_file():
                    st = path.stat()
                    stamps[path] = _Stamp(st.st_ino, st.st_size, st.st_mtime_ns, st.st_mode)
        return {path: stamp for path, stamp in stamps.items() if stamp.size}


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):  # A file can be followed in a folder that cannot be listed.
        return sorted(folder.iterdir())
    return []


def reopened(file: IO[bytes]) -> IO[bytes]:
    """Return a duplicate of the open file, which is closed separately."""
    return os.fdopen(os.dup(file.fileno()), "rb", buffering=0)


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def head_of(file: IO[bytes]) -> bytes:
    """Read the first bytes, decompressed, skipping the hole left by truncation under a writer."""
    with _stream(file) as stream:
        stream.skip_zeros(size_of(file))
        return stream.read(HEAD_BYTES)


def _rotated_names(path: Path) -> re.Pattern[str]:
    """Match names such as fw.log.1, fw.log-20270102.gz, fw.1.log or fw-2027-01-02.log.

    Do not match fw-2.log or fw-10.0.0.2.log, which are other devices' logs.
    """
    stem, suffix = re.escape(path.stem), re.escape(path.suffix)
    tag = r"(\.\d+|[-._](\d{8}|\d{4}-\d\d-\d\d|\d\d:\d\d)[-\d._:T]*)"
    endings = "|".join(map(re.escape, _COMPRESSED))
    return re.compile(rf"{stem}({suffix}({tag}|\.old)|{tag}{suffix})({endings})?")


@contextmanager
def _stream(file: IO[bytes]) -> Iterator[Stream]:
    with open(file.fileno(), "rb", closefd=False) as buffered:
        buffered.seek(0)
        with open_source(Source(str(file.name), opened=buffered)) as stream:
            yield stream
    if stream.failure:
        raise OSError(errno.EIO, stream.failure)
