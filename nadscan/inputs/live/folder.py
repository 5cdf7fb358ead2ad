"""Follow a folder: read each file that it gains, and each line that one of its files gains."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError
from nadscan.inputs.live.streams import LiveStream
from nadscan.inputs.sources import Source, Stream, files_in, open_source

SETTLED_S = 2  # A binary, JSON or compressed file is read once it has not changed for this long.

_HEAD_BYTES, _STEP_BYTES, _MAX_REMEMBERED = 1 << 16, 1 << 20, 100_000
_UNFINISHED = re.compile(r"nfcapd\.current.*|.*\.(tmp|part|partial)")
_FIRST_ROW = re.compile(rb"(?m)^[^#\n]*?(?:%b).*\n" % ADDRESS.pattern.encode())
_NOT_LINES = re.compile(rb'(?s)\s*(\[\s*\{|\{\s*\n|\{"(records|messageType)")|.{0,300}[\x00-\x08]')
_CLOCK = re.compile(rb"\d:\d\d")


class FollowedFolder(LiveStream):
    """Identifies files by their first row, so a renamed or compressed one is not read again."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._stamps: dict[str, tuple[int, int]] = {}  # Each file's time and size when last read.
        self._positions: dict[bytes, int] = {}  # By the hash of a file's beginning.

    def new_parts(self) -> Iterator[Source]:
        """Yield what is new, oldest first. Each part must be read before the next is asked for."""
        stamps = {}
        for source in files_in(self.name):
            with suppress(OSError):
                status = source.file.stat()
                if not _UNFINISHED.fullmatch(source.file.name):
                    stamps[source.path] = status.st_mtime_ns, status.st_size
        self._stamps = {path: stamp for path, stamp in self._stamps.items() if path in stamps}
        for stamp, path in sorted((stamp, path) for path, stamp in stamps.items()):
            if stamp != self._stamps.get(path):
                try:
                    yield from self._new_part(path, *stamp)
                except InputError as error:
                    if Path(path).exists():  # Otherwise a rotation has just renamed it.
                        self.problems.add(f"{Path(path).name}: {error}")

    def _new_part(self, path: str, changed_ns: int, size: int) -> Iterator[Source]:
        with open_source(Source(path)) as stream:
            head = stream.peek(_HEAD_BYTES)
            row = None if _NOT_LINES.match(head) else _FIRST_ROW.search(head)
            may_grow = bool(stream.plain_file) and not _NOT_LINES.match(head)
            is_settled = time.time_ns() - changed_ns not in range(SETTLED_S * 10**9)
            if not (may_grow or is_settled or self.is_stopped):
                return
            was_read, self._stamps[path] = path in self._stamps, (changed_ns, size)
            if may_grow and not row and len(head) < _HEAD_BYTES:
                return
            key = hashlib.sha256(head[: row.end()] if row else head).digest()
            position = self._positions.pop(key, 0)
            self._positions[key] = position
            if not (row or may_grow) and (position or was_read):
                if was_read:
                    self.problems.add(f"{Path(path).name} changed, and is not read again")
                return
            above = head[: row.start()].splitlines(keepends=True) if row and position else []
            header = b"".join(line for line in above if not _CLOCK.search(line))
            rest = _Rest(stream, position, header, may_grow)
            yield Source(path, found_in=self.name, opened=rest, dated_us=changed_ns // 1000)
            self._positions[key] = rest.position
            if stream.failure:
                raise InputError(stream.failure)
        if len(self._positions) > _MAX_REMEMBERED:
            del self._positions[next(iter(self._positions))]


class _Rest:
    """A file's header, and what follows `position`. An unfinished last line is left for later."""

    def __init__(self, stream: Stream, position: int, header: bytes, may_grow: bool) -> None:
        self._file = (may_grow and stream.plain_file) or stream
        self._ready, self._open_line, self._may_grow = BytesIO(header), b"", may_grow
        self.position = position
        if may_grow:
            self._file.seek(position)
        while position and not may_grow and (part := stream.read(min(position, _STEP_BYTES))):
            position -= len(part)

    def readinto1(self, buffer: Any, /) -> int:
        while not (size := self._ready.readinto(buffer)) and (part := self._file.read(_STEP_BYTES)):
            data = self._open_line + part
            end = data.rfind(b"\n") + 1
            if not self._may_grow or len(data) - end > _STEP_BYTES:
                end = len(data)
            self._ready, self._open_line = BytesIO(data[:end]), data[end:]
            self.position += end
        return size
