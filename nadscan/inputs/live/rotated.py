"""Find the files that log rotation has left beside a followed one, and that are still unread."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from nadscan.inputs.compression import DECOMPRESSORS
from nadscan.inputs.sources import Source, Stream, open_source

HEAD_BYTES = 1 << 16

_Stamp = tuple[int, int, int]  # Its inode, size and time, which renaming does not change.


class RotatedFiles:
    """A file is known by its first bytes, which survive renaming, copying and compression."""

    def __init__(self, path: Path) -> None:
        self._folder, self._names = path.parent, _rotated_names(path)
        self._heads: set[int] = set()
        self._stamps = set(self._listed().values())  # These need not be opened again.
        for earlier in self._listed():
            with suppress(OSError), earlier.open("rb", buffering=0) as file:
                self.mark_read(file)

    def mark_read(self, file: IO[bytes]) -> None:
        self._heads.add(hash(head_of(file)))

    def give_up(self, path: Path) -> None:
        if stamp := self._listed().get(path):
            self._stamps.add(stamp)

    def open_unread(self, held: Sequence[IO[bytes]]) -> list[IO[bytes]]:
        """Unpacked, and the oldest first. After an OSError, a later call finds them all again."""
        listed, inodes = self._listed(), {os.fstat(file.fileno()).st_ino for file in held}
        self._stamps &= set(listed.values())
        new = [
            p for p, stamp in listed.items() if stamp not in self._stamps and stamp[0] not in inodes
        ]
        heads = self._heads | {hash(head_of(file)) for file in held if new}
        found: dict[Path, IO[bytes]] = {}
        with ExitStack() as undo:
            # A plain file sorts before its compressed copy, which may not be complete yet.
            for path in sorted(new):
                file = undo.enter_context(path.open("rb", buffering=0))
                if (head := hash(head_of(file))) in heads:
                    file.close()
                else:
                    heads.add(head)
                    found[path] = undo.enter_context(_unpacked(file))
            undo.pop_all()
        self._stamps.update(listed[path] for path in new)
        return [found[path] for path in sorted(found, key=lambda path: listed[path][2])]

    def _listed(self) -> dict[Path, _Stamp]:
        stamps = {}
        with suppress(OSError):  # A file can be followed in a folder that cannot be listed.
            for path in self._folder.iterdir():
                with suppress(OSError):
                    if self._names.fullmatch(path.name) and path.is_file():
                        about = path.stat()
                        stamps[path] = about.st_ino, about.st_size, about.st_mtime_ns
        return {path: stamp for path, stamp in stamps.items() if stamp[1]}


def _rotated_names(path: Path) -> re.Pattern[str]:
    """Such as fw.log.1, fw.log-20270102.gz, fw.1.log or fw-2027-01-02.log, but not fw-2.log."""
    stem, suffix, digits = re.escape(path.stem), re.escape(path.suffix), r"[-\d._:T]"
    after = rf"{stem}{suffix}[-._](\d{digits}*|old)"
    within = rf"{stem}(\.\d+|[-._]\d{digits}{{5,}}){suffix}"
    return re.compile(rf"({after}|{within})(\.(gz|bz2|xz|zst))?")


def head_of(file: IO[bytes]) -> bytes:
    """Unpacked, and without the hole that truncation under a writer leaves."""
    with _stream(file) as stream:
        stream.skip_zeros(os.fstat(file.fileno()).st_size)
        return stream.read(HEAD_BYTES)


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    """A compressed file is closed, and its content returned in a temporary one."""
    if not os.pread(file.fileno(), 8, 0).startswith(tuple(DECOMPRESSORS)):
        return file
    with ExitStack() as undo:
        plain = undo.enter_context(tempfile.TemporaryFile())
        with file, _stream(file) as stream:
            shutil.copyfileobj(stream, plain)
        plain.flush()
        undo.pop_all()
    return plain


@contextmanager
def _stream(file: IO[bytes]) -> Iterator[Stream]:
    with open(file.fileno(), "rb", closefd=False) as buffered:
        buffered.seek(0)
        with open_source(Source(str(file.name), opened=buffered)) as stream:
            yield stream
    if stream.failure:
        raise OSError(errno.EIO, stream.failure, file.name)
