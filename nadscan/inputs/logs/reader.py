"""Detect a log's syntax, and read it as KDD rows or as records whose times are not yet final."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from nadscan.core.errors import InputError, OtherLogError
from nadscan.core.flow import NO_PORT
from nadscan.core.protocols import NO_PROTOCOL, TCP, UDP
from nadscan.engine.workers import map_ahead
from nadscan.inputs.accounting import OTHER_RECORD, InputReport
from nadscan.inputs.loaded import FeatureRows
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.convert import PreparedRows, convert, prepare
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import LogBatch
from nadscan.inputs.logs.syntax import parquet
from nadscan.inputs.logs.syntax.delimited import find_headerless, read_delimited, read_headerless
from nadscan.inputs.logs.syntax.header import Layout, find_header, no_header_error
from nadscan.inputs.logs.syntax.json_lines import read_json_lines
from nadscan.inputs.logs.syntax.kdd import find_layout, read_kdd
from nadscan.inputs.logs.syntax.key_value import is_key_value_log, read_key_value
from nadscan.inputs.logs.syntax.text import ADDRESS, Block, text_blocks
from nadscan.inputs.sources import Stream
from nadscan.inputs.unsupported import reject_text

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*\{\s*"')

_Parts = Iterator[tuple[Dialect, Rows]]


def read_log(
    stream: Stream, given: Mapping[str, str], report: InputReport, is_live: bool = False
) -> Iterator[LogBatch | FeatureRows]:
    """`given` maps roles to the column names that the user gave with --column."""
    if stream.head.startswith(parquet.MAGIC):
        if is_live:
            raise InputError("a Parquet file cannot be followed. Scan it without --follow")
        report.kind = "Parquet"
        yield from _convert(parquet.read_parquet(stream, given, report), " in Parquet", report)
        return
    rest = text_blocks(stream, report, is_live, reject_text)
    first = next(rest, Block(1, ""))
    blocks = chain([first], rest)
    if _JSON_START.search(first.text[:2000]):
        yield from _convert(read_json_lines(blocks, given, report), " in JSON", report)
    elif layout := find_layout(first.text):
        if is_live:
            raise InputError("KDD rows cannot be followed. Scan them without --follow")
        yield FeatureRows(report, *read_kdd(blocks, layout, report))
    else:
        yield from _convert(_read_lines(first, rest, given, report), "", report)


def _convert(parts: _Parts, kind_suffix: str, report: InputReport) -> Iterator[LogBatch]:
    """Yield the converted rows, then report the faults that only the whole log shows."""
    has_flows = needs_ports = has_ports = False
    for batch, counted in map_ahead(convert, _prepare(parts, kind_suffix, report)):
        report.merge(counted)
        if len(flows := batch.records.flows):
            has_flows = True
            needs_ports |= bool(np.isin(flows["protocol"], (TCP, UDP, NO_PROTOCOL)).any())
            has_ports |= bool(np.any(flows["dst_port"] != NO_PORT))
            yield batch
    if needs_ports and not has_ports:
        report.fail("no row has a destination port, so a port scan would go unseen")
    if report.skipped[sampling.SAMPLED]:
        report.fail(sampling.ADVICE)
    if not has_flows and not report.damage and (report.skipped[OTHER_RECORD] or not report.kind):
        raise OtherLogError


def _prepare(parts: _Parts, kind_suffix: str, report: InputReport) -> Iterator[PreparedRows]:
    for dialect, rows in parts:
        report.kind, report.blind_spot = dialect.name + kind_suffix, dialect.blind_spot
        report.columns |= dict.fromkeys(rows.header)
        if rows.count:
            yield prepare(dialect, rows, report)


def _read_lines(
    first: Block, rest: Iterator[Block], given: Mapping[str, str], report: InputReport
) -> _Parts:
    if header := find_header(first.text, given):
        layout, count = header
        *lines, below = first.text.split("\n", count) + [""] * (first.text.count("\n") < count)
        blocks = chain([Block(first.first_line + count, below)], rest)
        above = _read_preamble(Block(first.first_line, "\n".join(lines)), layout, given, report)
        return chain(above, read_delimited(blocks, layout, given, report))
    if layout := find_headerless(first, given):
        return read_headerless(chain([first], rest), layout, report)
    if is_key_value_log(first):
        return read_key_value(chain([first], rest), given, report)
    raise no_header_error(first.text, given, report)


def _read_preamble(
    block: Block, layout: Layout | None, given: Mapping[str, str], report: InputReport
) -> _Parts:
    """Read or report any rows above the first header. Their own header may have been cut off."""
    lines = block.text.split("\n")
    rows = [line if len(ADDRESS.findall(line)) > 1 and line[:1] != "#" else "" for line in lines]
    block = Block(block.first_line, "\n".join(rows))
    if headerless := any(rows) and find_headerless(block, given):
        yield from read_headerless([block], headerless, report)
    elif layout:
        numbered = enumerate(rows, block.first_line)
        lost = [n for n, row in numbered if row.count(layout.separator) >= layout.width // 2]
        report.lose_at("above the first header", np.array(lost))
