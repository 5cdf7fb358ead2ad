"""Convert many small logs with the same header at once, as each step costs much just to begin.

Only logs whose every line is a plain row take this way. Any other is left to be read by itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nadscan.core.errors import InputError
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.convert import Converted, convert_several, prepare
from nadscan.inputs.logs.dialects.generic import WRAPPER
from nadscan.inputs.logs.fields.number_parsing import DecimalMarks
from nadscan.inputs.logs.reader import LogReader, describe_log
from nadscan.inputs.logs.records import LogBatch
from nadscan.inputs.logs.syntax.delimited import read_plain_rows, without_closing_comment
from nadscan.inputs.logs.syntax.header import Layout, find_header
from nadscan.inputs.logs.syntax.kdd import find_layout
from nadscan.inputs.logs.syntax.text import Block
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reader import Input
from nadscan.inputs.sources import open_source

_GROUP_CHARACTERS = 1 << 20


class _SmallLog(NamedTuple):
    file: Input
    layout: Layout
    text: str
    body: str  # Its rows.
    lines: range  # Their line numbers.


def read_together(
    files: Sequence[Input], options: ReadOptions
) -> Iterator[tuple[Input, Iterator[LogBatch]]]:
    """Yield the files that could be converted together with others, each with its batches."""
    groups: dict[tuple[str, ...], list[_SmallLog]] = {}
    size = 0
    for file in files:
        if log := _open(file, options):
            groups.setdefault((log.layout.separator, *log.layout.header), []).append(log)
            size += len(log.text)
        if size >= _GROUP_CHARACTERS or file is files[-1]:
            for group in groups.values():
                for log, converted in zip(group, _convert(group, options), strict=False):
                    yield log.file, _accept(log, converted, options)
            groups, size = {}, 0


def _open(file: Input, options: ReadOptions) -> _SmallLog | None:
    data = b""
    with suppress(InputError), open_source(file.source) as stream:
        data = stream.read(_GROUP_CHARACTERS)
        if stream.read(1) or stream.failure:
            return None
    if not data.isascii() or not data.endswith(b"\n") or any(c in data for c in b'\0\r"'):
        return None
    layout, count = find_header(text := data.decode(), options.columns) or (None, 0)
    *above, body = text.split("\n", count)
    body = without_closing_comment(body)
    if not (layout and body and all(line.startswith("#") for line in above[:-1])):
        return None
    return _SmallLog(file, layout, text, body, range(count + 1, count + 1 + body.count("\n")))


def _convert(logs: list[_SmallLog], options: ReadOptions) -> list[Converted]:
    """Return nothing if anything depends on the log that a row is in, as labels' codes do."""
    layout = logs[0].layout
    if layout.dialect.name == WRAPPER.name or find_layout(logs[0].text):
        return []
    if not (rows := read_plain_rows(Block(1, "".join(log.body for log in logs)), layout)):
        return []
    counts = [len(log.lines) for log in logs]
    rows.line_numbers = np.concatenate([np.arange(g.lines.start, g.lines.stop) for g in logs])
    rows.written_us = np.repeat([log.file.report.written_us for log in logs], counts)
    with suppress(InputError):
        prepared = prepare(layout.dialect, rows, options, InputReport(""))
        if not prepared.labels.any():
            converted = convert_several(prepared, counts)
            return [] if rows.assumed_years or rows.marks != DecimalMarks() else converted
    return []


def _accept(log: _SmallLog, converted: Converted, options: ReadOptions) -> Iterator[LogBatch]:
    file = log.file
    file.count_as_read()
    file.report.reached = log.text.count("\n")
    describe_log(file.report, log.layout.dialect, log.layout.header)
    with file.recording_errors():
        yield from LogReader(options, file.report, file.on_names, False).accept([converted])
