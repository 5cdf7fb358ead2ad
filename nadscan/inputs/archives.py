"""Unpack zip and tar archives and workbooks into a private folder, so that readers get files."""

import io
import re
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Self

from nadscan.core.errors import InputError
from nadscan.core.formatting import format_bytes
from nadscan.engine.store import scratch_errors
from nadscan.engine.workers import Workers
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.compression import DAMAGE
from nadscan.inputs.sources import Source, Stream, is_finder_file, open_source
from nadscan.inputs.workbooks import sheets_as_csv

MAX_DEPTH, MAX_MEMBERS = 3, 100_000
MAX_RATIO, MIN_LIMIT_BYTES = 300, 100 << 20  # Logs shrink to a tenth or a hundredth.

_ZIP, _TAR, _HEAD_BYTES = re.compile(rb"PK\x03\x04"), re.compile(rb"(?s).{257}ustar"), 262
_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, EOFError, ValueError, OSError, *DAMAGE)
MAX_HEADER_BYTES = 1 << 18  # Of one file in a tar archive, with its name and attributes.
_STEP_BYTES = 1 << 20
_BZIP2_STEP_BYTES = 64  # So few bytes of bzip2 can already unpack to 90 MB.
_YEAR_2000_S = 946_684_800  # Earlier dates are placeholders.


@dataclass(frozen=True)
class _Member:
    name: str
    size_bytes: int
    modified_s: float
    open: Callable[[], IO[bytes] | None]
    is_optional: bool = False
    step_bytes: int = 1 << 16


class _TooLarge(InputError):
    pass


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
            unpacker = _Unpacker(source, cleanup.enter_context(workers.temporary_folder()))
            yield from unpacker.unpack()
            yield from [unpacker.report] * unpacker.report.has_failed
        else:
            yield source


class _Unpacker:
    """Unpacks one input. Its limits hold for all the archives inside it together."""

    def __init__(self, archive: Source, folder: Path) -> None:
        self._archive, self._folder, self._numbers = archive, folder, count(1)
        self._limit_bytes = max(MAX_RATIO * (archive.size_bytes or 0), MIN_LIMIT_BYTES)
        self._total_bytes = 0
        self.report = InputReport(archive.name, kind="archive")  # For what cannot be unpacked.

    def unpack(self) -> list[Source]:
        try:
            found = list(self._files_in(self._archive, 1))
        except _TooLarge as error:
            self.report.fail(f"{error}. Unpack it yourself if that is as it should be")
            return []
        if not (found or self.report.problems):
            self.report.fail("it holds no files")
        return found

    def _files_in(self, archive: Source, depth: int) -> Iterator[Source]:
        if depth > MAX_DEPTH:
            raise _TooLarge(f"it has more than {MAX_DEPTH} archives inside one another")
        try:
            with open_source(archive) as stream:
                is_zip = _ZIP.match(stream.head)
                for member in self._zip(stream, archive) if is_zip else _tar(stream):
                    if file := self._copy(member, archive):
                        yield from self._files_in(file, depth + 1) if is_archive(file) else [file]
        except _TooLarge:
            raise
        except InputError as error:
            self.report.fail(f"{archive.name}: " * (depth > 1) + str(error))

    def _reserve(self, size_bytes: int) -> None:
        self._total_bytes += size_bytes
        if self._total_bytes > self._limit_bytes:
            limit = format_bytes(self._limit_bytes)
            raise _TooLarge(f"it unpacks to more than {limit}, the limit for one of its size")

    def _copy(self, member: _Member, archive: Source) -> Source | None:
        """A member's name is only shown. It could point anywhere, so files are numbered."""
        self._reserve(member.size_bytes)
        if (number := next(self._numbers)) > MAX_MEMBERS:
            raise _TooLarge(f"it holds more than {MAX_MEMBERS:,} files")
        parts = PurePosixPath(member.name).parts
        if not parts or "__MACOSX" in parts or is_finder_file(parts[-1]):
            return None
        is_hidden = any(part[0] == "." and part != ".." for part in parts)
        path = self._folder / f"{number:06}"
        with scratch_errors(self._folder.parent), path.open("wb") as copy:
            for part in self._content(member):
                copy.write(part)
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
            if file := member.open():
                yield from iter(lambda: file.read(member.step_bytes), b"")
        except (tarfile.TarError, *_ZIP_ERRORS) as error:
            cause = "needs a password" if "password" in str(error) else "is damaged or cut off"
            self.report.fail(f"{member.name} {cause}")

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
            self._reserve(total := sum(entry.file_size for entry in entries))  # Before any work.
            self._total_bytes -= total
            if "xl/workbook.xml" in file.namelist():
                yield from _sheets(sheets_as_csv(path, total), archive.modified_us / 1e6)
            elif {"mimetype", "[Content_Types].xml"}.intersection(file.namelist()):
                raise InputError("an office document. Save the sheet as CSV or xlsx")
            else:
                yield from (_zip_member(file, entry) for entry in entries)


def _sheets(sheets: dict[str, bytes], modified_s: float) -> Iterator[_Member]:
    """Beside the sheet with the flows, a workbook may have others with charts or notes."""
    for name, text in sheets.items():
        yield _Member(name, len(text), modified_s, partial(io.BytesIO, text), len(sheets) > 1)


def _zip_member(file: zipfile.ZipFile, entry: zipfile.ZipInfo) -> _Member:
    """Except with deflate, the library unpacks all that it reads, whatever size the index gives."""
    is_bounded = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

    def open_member() -> IO[bytes]:
        content = file.open(entry)
        if not is_bounded:
            content.MIN_READ_SIZE = _BZIP2_STEP_BYTES  # type: ignore[attr-defined]
        return content

    modified_s = time.mktime((*entry.date_time, 0, 0, -1))
    member = _Member(entry.filename, entry.file_size, modified_s, open_member)
    return member if is_bounded else replace(member, step_bytes=_BZIP2_STEP_BYTES)


class _StrictEntry(tarfile.TarInfo):
    """The library takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, file: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(file)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # The true end, which has no public name.
                raise
            raise tarfile.ReadError from None


class _BoundedHeaders(io.RawIOBase):
    """The library reads a header into memory, however long it claims to be."""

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
                bounded.next_header, name = file.offset, entry.name * entry.isfile()
                yield _Member(name, size_bytes, entry.mtime, partial(file.extractfile, entry))
                file.pax_headers = {}  # The library would copy these into every later entry.
        if not stream.read(_STEP_BYTES).strip(b"\0") and not stream.failure:
            return
    raise InputError("a tar archive that is damaged or cut off")
