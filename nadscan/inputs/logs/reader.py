"""Detect a log's syntax, and read it as batches of records or as rows of features."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError, OtherLogError
from nadscan.core.flow import NO_PORT, Array, is_among
from nadscan.core.protocols import NO_PROTOCOL, TCP, UDP
from nadscan.core.table import Table
from nadscan.engine.workers import map_ahead
from nadscan.inputs.accounting import NAMES, OTHER_RECORD, InputReport
from nadscan.inputs.loaded import FeatureRows
from nadscan.inputs.logs.batching import MAX_CHARACTERS, SmallBlocks
from nadscan.inputs.logs.biflow import sampling
from nadscan.inputs.logs.convert import Converted, PreparedRows, convert, prepare
from nadscan.inputs.logs.dialects import generic, not_a_flow_log
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect
from nadscan.inputs.logs.dialects.resolvers import end_of_answered_queries
from nadscan.inputs.logs.envelope import open_messages
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.times import with_date_and_zone
from nadscan.inputs.logs.records import LogBatch
from nadscan.inputs.logs.syntax import documents, parquet
from nadscan.inputs.logs.syntax.delimited import read_delimited
from nadscan.inputs.logs.syntax.header import Layout, find_header, no_header_error
from nadscan.inputs.logs.syntax.json_lines import JsonReader
from nadscan.inputs.logs.syntax.kdd import find_layout, read_kdd
from nadscan.inputs.logs.syntax.messages import MessageReader, holds_messages
from nadscan.inputs.logs.syntax.tables import read_arrow_table, read_text_table
from nadscan.inputs.logs.syntax.text import Block, decode, line_blocks
from nadscan.inputs.logs.time_rules import RepeatedHour
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Stream
from nadscan.inputs.unsupported import reject_text

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*\{\s*"')
_MAX_WRAPPERS = 3

_Parts = Iterator[tuple[Dialect, Rows]]


class LogReader:
    def __init__(
        self,
        options: ReadOptions,
        report: InputReport,
        on_names: Callable[[Sightings], None],
        is_live: bool,
    ) -> None:
        self._options, self._report, self._is_live = options, report, is_live
        self._given, self._on_names = options.columns, on_names
        self._messages = MessageReader(self._given, report)
        self._may_wait = False  # It is small enough to be converted together with others.

    def read(self, stream: Stream) -> Iterator[LogBatch | FeatureRows | SmallBlocks]:
        report = self._report
        if self._options.as_tables:
            yield FeatureRows(report, *self._read_table(stream))
            return
        if stream.head.startswith(parquet.MAGIC):
            self._refuse_live("a Parquet file")
            report.kind = "Parquet"
            parts = parquet.read_parquet(stream, self._given, report)
            yield from self._convert(parts, " in Parquet")
            return
        rest = self._blocks(stream)
        first = next(rest, Block(1, ""))
        blocks = chain([first], rest)
        self._may_wait = len(first.text) <= MAX_CHARACTERS and not self._is_live
        if _JSON_START.search(first.text[:2000]):
            records = map(JsonReader(self._given, report).read, blocks)
            yield from self._convert(filter(None, records), " in JSON")
        elif layout := find_layout(first.text):
            self._refuse_live("a file of KDD rows")
            yield FeatureRows(report, *read_kdd(blocks, layout, report))
        else:
            yield from self._convert(self._read_lines(first, rest), "")

    def _read_table(self, stream: Stream) -> tuple[Table, Array]:
        if stream.head.startswith(parquet.MAGIC):
            return read_arrow_table(parquet.read_whole(stream), self._report)
        blocks = self._blocks(stream)
        return read_text_table(next(blocks, Block(1, "")), blocks, self._report)

    def _refuse_live(self, what: str) -> None:
        if self._is_live:
            raise InputError(f"{what} cannot be followed. Scan it without --follow")

    def _blocks(self, stream: Stream) -> Iterator[Block]:
        rest = decode(stream, self._is_live)
        start = next(rest, "")
        reject_text(start)
        pieces: Iterator[str] = chain([start], rest)
        if documents.is_json_document(start):
            return documents.record_blocks(pieces, self._report, self._is_live)
        if documents.is_event_xml(start):
            pieces = documents.one_event_a_line(pieces)
        return line_blocks(pieces, stream, self._report, self._is_live, end_of_answered_queries)

    def _read_lines(self, first: Block, rest: Iterator[Block]) -> _Parts:
        if header := find_header(first.text, self._given):
            layout, count = header
            *lines, below = first.text.split("\n", count) + [""] * (first.text.count("\n") < count)
            blocks = chain([Block(first.first_line + count, below)], rest)
            above = self._read_preamble(Block(first.first_line, "\n".join(lines)), layout)
            return chain(above, read_delimited(blocks, layout, self._given, self._report))
        if holds_messages(first):
            return self._messages.read_blocks(chain([first], rest))
        raise no_header_error(first.text, self._given, self._report)

    def _read_preamble(self, block: Block, layout: Layout | None) -> _Parts:
        """Read or report the rows above the first header. Their header may have been cut off."""
        lines = block.text.split("\n")
        rows = [row if len(ADDRESS.findall(row)) > 1 and row[:1] != "#" else "" for row in lines]
        block = Block(block.first_line, "\n".join(rows))
        if any(rows) and holds_messages(block, only_known=True):
            yield from self._messages.read_blocks([block])
        elif layout:
            numbered = enumerate(rows, block.first_line)
            lost = [n for n, row in numbered if row.count(layout.separator) >= layout.width // 2]
            self._report.lose_at("above the first header", np.array(lost))

    def _convert(self, parts: _Parts, kind_suffix: str) -> Iterator[LogBatch | SmallBlocks]:
        blocks, small = self._prepare(self._unwrap(parts), kind_suffix), SmallBlocks()
        if self._may_wait:
            blocks = small.take_from(blocks)
        if small.blocks:
            yield small
        yield from self._accept(chain(small.converted(), map_ahead(convert, blocks)))

    def _accept(self, converted: Iterable[Converted]) -> Iterator[LogBatch]:
        """Yield the converted rows, then report the faults that only the whole log shows."""
        report, repeated_hour = self._report, RepeatedHour(self._options.zone)
        has_flows = needs_ports = has_ports = False
        for batch, sightings, counted in converted:
            report.merge(counted)
            if sightings:
                self._on_names(sightings)
            if len(flows := batch.records.flows):
                has_flows = True
                needs_ports |= bool(is_among(flows["protocol"], (TCP, UDP, NO_PROTOCOL)).any())
                has_ports |= bool(np.any(flows["dst_port"] != NO_PORT))
                repeated_hour.mark(batch)
                yield batch
        if needs_ports and not has_ports:
            report.fail("no row has a destination port, so a port scan would go unseen")
        if report.skipped[sampling.SAMPLED]:
            report.fail(sampling.ADVICE)
        if not has_flows and self._messages.refusal:
            report.damage.clear()
            raise self._messages.refusal
        if not has_flows and report.skipped[NAMES]:
            report.kind = "log of a protocol"
        elif not (has_flows or report.damage) and (report.skipped[OTHER_RECORD] or not report.kind):
            raise OtherLogError

    def _unwrap(self, parts: _Parts, depth: int = 1) -> _Parts:
        """Read the log lines in a table's column, as in the journal or an export from Splunk."""
        for dialect, rows in parts:
            if dialect.name != generic.WRAPPER.name:
                yield dialect, rows
                continue
            if generic.DIALECT.roles(rows.header).keys() & REQUIRED_ROLES:
                self._messages.refusal = not_a_flow_log([rows.header], self._given)
            is_preview = rows.matches("preview", "true")
            lines = pc.if_else(is_preview, "", rows.text("message").fill_null(""))
            received = with_date_and_zone(rows, rows.text("received"))
            if depth > _MAX_WRAPPERS:
                self._report.skip(OTHER_RECORD, rows.count)
            elif rows.count:
                messages = open_messages(lines, rows.line_numbers, received, rows.text("program"))
                yield from self._unwrap(self._messages.read(messages), depth + 1)

    def _prepare(self, parts: _Parts, kind_suffix: str) -> Iterator[PreparedRows]:
        report = self._report
        for dialect, rows in parts:
            if not (dialect.is_name_log and report.kind):  # A firewall's lines name a mixed log.
                report.kind = dialect.name + kind_suffix
            report.blind_spots |= {dialect.blind_spot} - {""}
            report.columns |= dict.fromkeys(rows.header)
            rows.written_us = time.time_ns() // 1000 if self._is_live else report.written_us
            if rows.count:
                yield prepare(dialect, rows, self._options, report)
