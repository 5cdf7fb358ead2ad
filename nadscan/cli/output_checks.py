"""Refuse an output file that has a misleading extension, or would overwrite an input or traffic."""

import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from nadscan.core.errors import InputError, UsageError
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source, open_source
from nadscan.inputs.unsupported import HEAD_BYTES
from nadscan.outputs.files import is_stream
from nadscan.outputs.options import Format

_FORMATS = {f".{form}": form for form in Format}
_FORMATS |= {".jsonl": Format.JSON, ".ndjson": Format.JSON, ".htm": Format.HTML}
REPORT_EXTENSIONS = tuple(_FORMATS)
CAPTURE_EXTENSIONS = (".pcap", ".pcapng", ".cap")
FLOW_EXTENSIONS = (".csv", ".parquet")
SUMMARY_EXTENSIONS = (".json", ".jsonl", ".ndjson")

# Any other extension, such as .log, .txt or a date, implies no format.
_KNOWN_EXTENSIONS = {
    *REPORT_EXTENSIONS,
    *CAPTURE_EXTENSIONS,
    *(".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".png", ".jpg", ".jpeg", ".svg"),
    *(".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".tsv", ".xml", ".yaml", ".yml"),
    *(".parquet", ".feather", ".arrow", ".avro", ".orc", ".db", ".sqlite", ".sqlite3"),
    *(".gz", ".tgz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".tar", ".7z"),
}

# These match the start of nadscan's own output files, many of which also parse as flow logs.
_REPORT = re.compile(
    rb"(.*\n)?Model |Nothing needs|Action (is|may)|The input has no|table "
    rb"inet|start,end,severity,|(<!|\{|CEF:).*nadscan",
    re.DOTALL | re.IGNORECASE,
)
_EXPORT = re.compile(rb"start,(duration,)?src_ip,src_port,|time,src,dst,spt,dpt,duration,|PAR1")


def format_for(path: Path | None, default: Format | None = None) -> Format:
    return _FORMATS.get(path.suffix.lower() if path else "", default or Format.TABLE)


def check_output(option: str, path: Path | None, extensions: Collection[str]) -> None:
    """Refuse a file that holds traffic, or whose extension implies another format."""
    if not path:
        return
    if _holds_traffic(path, is_export=extensions == FLOW_EXTENSIONS):
        raise UsageError(
            f"{path} holds traffic, which the results would replace. Name another file"
        )
    if (extension := path.suffix.lower()) in _KNOWN_EXTENSIONS and extension not in extensions:
        writable = ", ".join(extensions)
        raise UsageError(f"{option} {path}: it cannot write {extension} files, only {writable}")


def refuse_to_overwrite(
    outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]
) -> None:
    in_use = set(map(_file_identity, filter(None, inputs)))
    for output in outputs:
        if output and str(output) != "-" and not is_stream(output):
            if _file_identity(output) in in_use or _is_standard_input(output):
                raise UsageError(f"{output}: this command already reads or writes that file")
            in_use.add(_file_identity(output))


def _file_identity(path: str | Path) -> object:
    """Return a value that is equal for every path to the same file, including hard links."""
    try:
        stat = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return stat.st_dev, stat.st_ino


def _is_standard_input(path: Path) -> bool:
    return bool(sys.stdin) and path.is_file() and os.path.samestat(path.stat(), os.fstat(0))


def _holds_traffic(path: Path, *, is_export: bool) -> bool:
    """An export of flows may replace an earlier one."""
    if str(path) == "-" or not path.is_file() or is_stream(path):
        return False
    from nadscan.inputs.capture.reader import container_for  # Too slow to load for --help.
    from nadscan.inputs.reader import Input

    with suppress(InputError):
        with open_source(source := Source(str(path))) as stream:
            head = stream.peek(HEAD_BYTES)
        if container_for(head):
            return True
        if not (_REPORT.match(head) or (is_export and _EXPORT.match(head))):
            return next(Input(source, ReadOptions()).log_parts(), None) is not None
    return False
