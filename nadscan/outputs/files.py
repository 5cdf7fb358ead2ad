"""Writing a file so that a failure leaves whatever was there before."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nadscan.errors import NadscanError

_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """Such as a named pipe, or /dev/stderr even where that leads to a log file."""
    is_descriptor = path.parent in _DESCRIPTOR_FOLDERS
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only if the block ends without an error."""
    try:
        if is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".nadscan-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise NadscanError(f"{path}: cannot be written: {error.strerror or error}") from None
