"""Writing a file so that a failure leaves whatever was there before."""

import errno
import filecmp
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from nadscan.core.errors import NadscanError

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """Such as a named pipe, or /dev/stderr even where that leads to a log file."""
    is_descriptor = path.parent in _DESCRIPTOR_FOLDERS
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only if the block ends without an error."""
    with _explained(path):
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
        with _draft_beside(target) as (draft, file):
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            draft.replace(target)


def append_lines(path: Path, lines: str, header: str) -> None:
    """All of them or none. The file is opened anew each time, so that it can be rotated."""
    with _explained(path), path.open("ab", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        rest = (header * (not size) + "\n" * _ends_inside_a_line(path, size) + lines).encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            if not is_stream(path):
                file.truncate(size)
            raise


def _ends_inside_a_line(path: Path, size: int) -> bool:
    """As after a crash. The next line would be lost with that one."""
    if size and not is_stream(path):
        with suppress(OSError), path.open("rb") as file:
            return os.pread(file.fileno(), 1, size - 1) != b"\n"
    return False


@contextmanager
def keeping_backup(path: Path | None, note: Callable[[str], None]) -> Iterator[None]:
    """Copy a file that the block may replace, under its date. The copy goes if nothing changed."""
    if not path or is_stream(path) or not path.exists() or not path.stat().st_size:
        yield
        return
    changed = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    copy = path.with_stem(f"{path.stem}.{changed:%Y%m%dT%H%M%S.%f}")
    with atomic_write(copy) as file:
        shutil.copymode(path, file.name)
        file.write(path.read_bytes())
    try:
        yield
    finally:
        with suppress(OSError):  # Either may have been moved away meanwhile.
            if filecmp.cmp(path, copy, shallow=False):
                copy.unlink()
            else:
                note(f"the earlier report is kept as {copy}")


def check_writable(path: Path) -> None:
    """Before the work whose results would otherwise be lost."""
    with _explained(path):
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        if str(path) != "-" and not is_stream(path):
            with _draft_beside(path.resolve()):
                pass


@contextmanager
def _draft_beside(target: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    draft = target.with_name(f".nadscan-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            yield draft, file
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NadscanError(f"{path}: cannot be written: {error.strerror or error}") from None
