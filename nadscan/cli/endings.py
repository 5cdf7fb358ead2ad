"""What the ending of an output file's name promises about its content."""

from collections.abc import Collection
from pathlib import Path

from nadscan.errors import UsageError
from nadscan.outputs.formats import Format

_FORMATS = {f".{form}": form for form in Format} | {
    ".jsonl": Format.JSON,
    ".ndjson": Format.JSON,
    ".htm": Format.HTML,
}
REPORT_ENDINGS = tuple(_FORMATS)
FLOW_ENDINGS = (".csv", ".parquet")
SUMMARY_ENDINGS = (".json", ".jsonl", ".ndjson")

# Any other ending, such as .log, .txt or a date, promises nothing.
_KNOWN_ENDINGS = {
    *REPORT_ENDINGS,
    *(".pcap", ".pcapng", ".cap"),
    *(".pdf", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".png", ".jpg", ".jpeg", ".svg"),
    *(".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".tsv", ".xml", ".yaml", ".yml"),
    *(".parquet", ".feather", ".arrow", ".avro", ".orc", ".db", ".sqlite", ".sqlite3"),
    *(".gz", ".tgz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".tar", ".7z"),
}


def format_for(path: Path | None) -> Format:
    return _FORMATS.get(path.suffix.lower() if path else "", Format.TABLE)


def wrong_ending(option: str, path: Path | None, writable: Collection[str]) -> str | None:
    """The message for a name under which another program would fail to open the file."""
    ending = path.suffix.lower() if path else ""
    if ending not in _KNOWN_ENDINGS or ending in writable:
        return None
    return f"{option} {path}: it cannot write {ending} files, only {', '.join(writable)}"


def check_ending(option: str, path: Path | None, writable: Collection[str]) -> None:
    if refusal := wrong_ending(option, path, writable):
        raise UsageError(refusal)
