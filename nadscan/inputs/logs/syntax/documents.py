"""Turn documents into one record a line: JSON arrays, indented or batched JSON, and event XML."""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Any

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError
from nadscan.inputs.accounting import CUT_OFF, DAMAGED_RECORD, InputReport, quoted
from nadscan.inputs.logs.syntax import text
from nadscan.inputs.logs.syntax.text import Block

AZURE_TUPLE = "flowTuple"
MAX_RECORD_CHARACTERS = 32 << 20

# The start of an object that only wraps a list of records, as Azure's and CloudWatch's do.
_BATCH = re.compile(
    r'\{(?:[^{}]|\{[^{}]{0,200}\}|"hits"\s*:\s*\{){0,2000}?'
    r'"(?i:records|logEvents|events|results|entries|hits|value|data)"\s*:\s*\[(?=\s*[{\]])'
)
_START = re.compile(r'\s*(?:\[\s*\{|\{[ \t]*\n|\{[^\n]*?(?:\}[ ,]*\{"|"flowTuples"))')
_AZURE_TUPLE = re.compile(r'"(\d{10,13},[^"\n]*)"')
_NEAR_END = 8  # An error this close to the end of the text may only mean that more is to come.
_MAX_DAMAGED, _LOOK_AHEAD = 1000, 1 << 16
_XML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<Events[^>]*>\s*)?<Event xmlns")
_XML_END = "</Event>"


def is_json_document(start: str) -> bool:
    start = start[:_LOOK_AHEAD].lstrip()
    batch = _BATCH.match(start)
    if batch and not ADDRESS.search(batch[0]):
        return True
    try:
        json.loads(line := start.partition("\n")[0])
    except (ValueError, RecursionError):
        return bool(_START.match(start))
    return line.startswith("[") or '"flowTuples"' in line


def record_blocks(pieces: Iterator[str], report: InputReport, is_live: bool) -> Iterator[Block]:
    """Yield a line for each record. Positions in the report then count records."""
    report.position_unit, lines, size = "record", list[str](), 0
    for record in _records(pieces, report):
        lines += record
        size += sum(map(len, record))
        if lines and (size >= text.BLOCK_CHARACTERS or (is_live and not record)):
            yield Block(report.reached - len(lines) + 1, "\n".join(lines))
            lines, size = [], 0
    yield Block(report.reached - len(lines) + 1, "\n".join(lines))


def _records(pieces: Iterator[str], report: InputReport) -> Iterator[list[str]]:
    """Yield each record's lines, and an empty list before waiting for more text."""
    decoder, buffer, at, is_over, damaged = json.JSONDecoder(strict=False), "", 0, False, 0
    depth, is_recovering = 0, False
    while True:
        start = buffer.find("{", at)
        between = buffer[at:] if start < 0 else buffer[at:start]
        depth += between.count("[") - between.count("]")
        at = len(buffer) if start < 0 else start
        batch = "[" in buffer[at : at + 4000] and not depth and _BATCH.match(buffer, at)
        if batch:
            at, depth = batch.end(), 1
            continue
        try:
            if start >= 0:
                record, at = decoder.raw_decode(buffer, start)
                lines, is_recovering = _lines(record, buffer[start:at]), False
                report.reached += len(lines)
                yield lines
                continue
        except (ValueError, RecursionError) as error:
            is_cut = "Unterminated" in str(error)
            is_cut |= getattr(error, "pos", 0) > len(buffer) - _NEAR_END
            if not is_cut or is_over or len(buffer) - at > MAX_RECORD_CHARACTERS:
                reason, detail = CUT_OFF if is_cut else DAMAGED_RECORD, quoted(buffer[at : at + 99])
                report.lose(reason, int(not is_recovering), report.reached + 1, detail)
                at, is_recovering, damaged = at + 1, True, damaged + 1
                if damaged > _MAX_DAMAGED:
                    raise InputError("its JSON is damaged in too many places") from None
                continue
        if is_over:
            report.lose(CUT_OFF, int(depth > 0 and not damaged), report.reached + 1)
            return
        yield []
        piece = next(pieces, None)
        buffer, at, is_over = buffer[at:] + (piece or ""), 0, piece is None


def _lines(record: dict[str, Any], source: str) -> list[str]:
    """Azure packs a minute's flows into one record, as strings of cells."""
    if '"flowTuples"' not in source:
        return [source.replace("\n", " ")]
    network = str(record.get("targetResourceID", "")).lower()
    observer = f"{record.get('resourceId')} {network} {record.get('macAddress')}"
    ids = (zlib.crc32(name.encode(errors="replace")) for name in (observer, network))
    prefix = ",".join((AZURE_TUPLE, *map(str, ids)))
    return [f"{prefix},{cells}" for cells in _AZURE_TUPLE.findall(source)]


def is_event_xml(start: str) -> bool:
    return bool(_XML_START.match(start))


def one_event_a_line(pieces: Iterator[str]) -> Iterator[str]:
    """Put each Windows event on a line of its own, however its XML was laid out."""
    held = ""  # It may be the beginning of a closing tag.
    for piece in pieces:
        text = (held + piece.replace("\n", " ")).replace(_XML_END, "\n")
        cut = text.rfind("<", max(len(text) - len(_XML_END), 0))
        text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield text
    yield held
