"""Write files so that a failure leaves their previous contents intact."""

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
    """Detect a named pipe, a device, or a path like /dev/stderr even if it leads to a log file."""
    is_descriptor = path.parent in _DESCRIPTOR_FOLDERS
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file, which replaces the path only if the block ends without an error."""
    with _write_errors(path):
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
        with _temp_file_beside(target) as (temp_path, file):
            if target.exists():
                shutil.copymode(target, temp_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            temp_path.replace(target)


def append_lines(path: Path, lines: str, header: str) -> None:
    """Append all of the lines or none. Each call reopens the file, so that it can be rotated."""
    with _write_errors(path), path.open("ab", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        rest = (header * (not size) + "\n" * _ends_mid_line(path, size) + lines).encode()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            if not is_stream(path):
                file.truncate(size)
            raise


def _ends_mid_line(path: Path, size: int) -> bool:
    """Detect an unfinished last line, as a crash leaves. It would corrupt the next line too."""
    if size and not is_stream(path):
        with suppress(OSError), path.open("rb") as file:
            return os.pread(file.fileno(), 1, size - 1) != b"\n"
    return False


@contextmanager
def keeping_backup(path: Path | None, note: Callable[[str], None]) -> Iterator[None]:
    """Keep a dated backup of a file that the block may replace, unless it ends up unchanged."""
    if not path or is_stream(path) or not path.exists() or not path.stat().st_size:
        yield
        return
    modified = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    backup = path.with_stem(f"{path.stem}.{modified:%Y%m%dT%H%M%S.%f}")
    with atomic_write(backup) as file:
        shutil.copymode(path, file.name)
        file.write(path.read_bytes())
    try:
        yield
    finally:
        with suppress(OSError):  # Either file may have been moved meanwhile.
            if filecmp.cmp(path, backup, shallow=False):
                backup.unlink()
            else:
                note(f"the earlier report is kept as {backup}")


def check_writable(path: Path) -> None:
    """Raise an error now if the path is not writable, rather than lose the results later."""
    with _write_errors(path):
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        if str(path) != "-" and not is_stream(path):
            with _temp_file_beside(path.resolve()):
                pass


@contextmanager
def _temp_file_beside(target: Path) -> Iterator[tuple[Path, IO[bytes]]]:
    temp_path = target.with_name(f".nadscan-{secrets.token_hex(8)}")
    try:
        with temp_path.open("xb") as file:
            yield temp_path, file
    finally:
        temp_path.unlink(missing_ok=True)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NadscanError(f"{path}: cannot be written: {error.strerror or error}") from None
