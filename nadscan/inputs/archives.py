"""Unpack zip and tar archives and workbooks into a private folder, so that readers get files."""

import io
import re
import tarfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from nadscan.core.errors import InputError
from nadscan.core.formatting import format_bytes
from nadscan.engine.store import scratch_errors
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.compression import DAMAGE
from nadscan.inputs.sources import Source, Stream, is_finder_file, open_source
from nadscan.inputs.workbooks import sheets_as_csv

MAX_DEPTH, MAX_MEMBERS = 3, 100_000
MAX_RATIO, MIN_LIMIT_BYTES = 300, 100 << 20  # Logs compress by a factor of 10 to 100.

_ZIP, _TAR, _HEAD_BYTES = re.compile(rb"PK\x03\x04"), re.compile(rb"(?s).{257}ustar"), 262
_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, EOFError, ValueError, OSError, *DAMAGE)
MAX_HEADER_BYTES = 1 << 18  # Of one file in a tar archive, with its name and attributes.
_STEP_BYTES = 1 << 16
_BZIP2_STEP_BYTES = 64  # Even this much bzip2 can unpack to 90 MB.
_TRAILER_BYTES = 1 << 20  # Only zeros may follow the end of a tar archive.
_YEAR_2000_S = 946_684_800  # Earlier dates are placeholders.


class _Member(NamedTuple):
    name: str
    size_bytes: int
    modified_s: float
    content: Iterable[bytes]  # Read only when it is copied.
    is_optional: bool = False


class _TooLarge(Exception):
    """A limit was exceeded. Unlike damage, this refuses the whole input."""


def is_archive(source: Source) -> bool:
    with suppress(InputError):
        if source.size_bytes:
            with open_source(source) as stream:
                head = stream.peek(_HEAD_BYTES)
            return bool(_ZIP.match(head) or _TAR.match(head))
    return False


def unpack_archives(
    sources: Sequence[Source], workers: Workers, cleanup: ExitStack
) -> Iterator[Source | InputReport]:
    """Replace each archive by its files, and by a report if some of it cannot be unpacked."""
    for source in sources:
        if is_archive(source):
            yield from _Unpacker(source, cleanup.enter_context(workers.temporary_folder())).unpack()
        else:
            yield source


class _Unpacker:
    """Unpacks one input. The limits apply to the total of all the archives nested in it."""

    def __init__(self, archive: Source, folder: Path) -> None:
        self._archive, self._folder, self._numbers = archive, folder, count(1)
        self._limit_bytes = max(MAX_RATIO * (archive.size_bytes or 0), MIN_LIMIT_BYTES)
        self._total_bytes = 0
        self._report = InputReport(archive.name, kind="archive")  # For what cannot be unpacked.

    def unpack(self) -> Sequence[Source | InputReport]:
        try:
            found = list(self._files_in(self._archive, 1))
        except _TooLarge as error:
            self._report.fail(f"{error}. If you trust it, unpack it yourself")
            return [self._report]
        if not (found or self._report.has_failed):
            self._report.fail("it holds no files")
        return [*found, self._report] if self._report.has_failed else found

    def _files_in(self, archive: Source, depth: int) -> Iterator[Source]:
        if depth > MAX_DEPTH:
            raise _TooLarge(f"it has more than {MAX_DEPTH} archives inside one another")
        try:
            with open_source(archive) as stream:
                is_zip = _ZIP.match(stream.head)
                for member in self._zip(stream, archive) if is_zip else _tar(stream):
                    if file := self._copy(member, archive):
                        yield from self._files_in(file, depth + 1) if is_archive(file) else [file]
        except InputError as error:
            self._report.fail(f"{archive.name}: " * (depth > 1) + str(error))

    def _reserve(self, size_bytes: int) -> None:
        self._total_bytes += size_bytes
        if self._total_bytes > self._limit_bytes:
            limit = format_bytes(self._limit_bytes)
            raise _TooLarge(f"it unpacks to more than {limit}, the limit for an archive this size")

    def _copy(self, member: _Member, archive: Source) -> Source | None:
        """Copies are numbered, because a member's own name could point anywhere on the disk."""
        self._reserve(member.size_bytes)
        if (number := next(self._numbers)) > MAX_MEMBERS:
            raise _TooLarge(f"it holds more than {MAX_MEMBERS:,} files")
        parts = PurePosixPath(member.name).parts
        if not parts or "__MACOSX" in parts or is_finder_file(parts[-1]):
            return None
        is_hidden = any(part[0] == "." and part != ".." for part in parts)
        path = self._folder / f"{number:06}"
        with scratch_errors(self._folder.parent), path.open("wb") as copy:
            copy.writelines(self._content(member))
        is_dated = _YEAR_2000_S < member.modified_s < time.time()
        return Source(
            str(path),
            found_in=archive.name,
            shown_as=f"{archive.name}/{member.name}",
            dated_us=round(member.modified_s * 1e6) if is_dated else archive.modified_us,
            is_optional=member.is_optional or is_hidden,
        )

    def _content(self, member: _Member) -> Iterator[bytes]:
        try:
            yield from member.content
        except (tarfile.TarError, *_ZIP_ERRORS) as error:
            cause = "needs a password" if "password" in str(error) else "is damaged or cut off"
            self._report.fail(f"{member.name} {cause}")

    def _zip(self, stream: Stream, archive: Source) -> Iterator[_Member]:
        path = archive.file
        if not stream.plain_file:  # The index is at the end, so a compressed zip must be copied.
            path = self._folder / f"{next(self._numbers):06}"
            with scratch_errors(self._folder.parent), path.open("wb") as copy:
                while part := stream.read(_STEP_BYTES):
                    self._reserve(len(part))
                    copy.write(part)
        try:
            file = zipfile.ZipFile(path)
        except _ZIP_ERRORS:
            raise InputError("a zip archive that is cut off, or whose index is damaged") from None
        with file:
            entries = [entry for entry in file.infolist() if not entry.is_dir()]
            self._reserve(total := sum(entry.file_size for entry in entries))  # To refuse it early.
            self._total_bytes -= total
            if "xl/workbook.xml" in file.namelist():
                sheets, modified_s = sheets_as_csv(path, total), archive.modified_us / 1e6
                for name, text in sheets.items():  # Some of them may hold only charts or notes.
                    yield _Member(name, len(text), modified_s, [text], is_optional=len(sheets) > 1)
            elif {"mimetype", "[Content_Types].xml"}.intersection(file.namelist()):
                raise InputError("an office document. Save the sheet as CSV or xlsx")
            else:
                for one in entries:
                    modified_s = time.mktime((*one.date_time, 0, 0, -1))
                    yield _Member(one.filename, one.file_size, modified_s, _zip_content(file, one))


def _zip_content(file: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """For bzip2 and LZMA, zipfile unpacks all that it reads, whatever size the index states."""
    content, step_bytes = file.open(entry), _STEP_BYTES
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        content.MIN_READ_SIZE = step_bytes = _BZIP2_STEP_BYTES  # type: ignore[attr-defined]
    yield from iter(partial(content.read, step_bytes), b"")


class _StrictEntry(tarfile.TarInfo):
    """Raises on a damaged or missing header, which tarfile would take for the archive's end."""

    @classmethod
    def fromtarfile(cls, file: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(file)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # The true end, which has no public name.
                raise
            raise tarfile.ReadError from None


class _BoundedHeaders(io.RawIOBase):
    """Refuses an overlong header, which tarfile would read into memory whole."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._position = stream, 0
        self.next_header = 0  # Its position in the archive.

    def read(self, size: int = -1) -> bytes:
        self._position += size
        if self._position > self.next_header + MAX_HEADER_BYTES:
            limit = format_bytes(MAX_HEADER_BYTES)
            raise _TooLarge(f"the name and attributes of one of its files take more than {limit}")
        return self._stream.read(size)


def _tar(stream: Stream) -> Iterator[_Member]:
    bounded = _BoundedHeaders(stream)
    with suppress(tarfile.TarError, ValueError, RecursionError):
        with tarfile.open(fileobj=bounded, mode="r|", tarinfo=_StrictEntry) as file:
            for entry in iter(file.next, None):
                # Headers and links count towards the limits too.
                size_bytes = max(entry.size, file.offset - bounded.next_header)
                bounded.next_header = file.offset
                content = file.extractfile(entry) if entry.isfile() else None
                parts = iter(partial(content.read, _STEP_BYTES), b"") if content else ()
                yield _Member(entry.name if content else "", size_bytes, entry.mtime, parts)
                file.pax_headers = {}  # tarfile would copy these into every later entry.
        if not stream.read(_TRAILER_BYTES).strip(b"\0") and not stream.failure:
            return
    raise InputError("a tar archive that is damaged or cut off")
