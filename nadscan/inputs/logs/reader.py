"""One log, from its bytes to records whose times are yet to be settled, or to KDD rows."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from nadscan.errors import OtherLogError
from nadscan.inputs.logs import parquet, sampling
from nadscan.inputs.logs.convert import convert
from nadscan.inputs.logs.dates import Batch
from nadscan.inputs.logs.delimited import read_delimited
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.headerless import find_headerless, read_headerless
from nadscan.inputs.logs.jsonlines import read_json_lines
from nadscan.inputs.logs.kdd import find_layout, read_kdd
from nadscan.inputs.logs.layout import find_header, why_no_header
from nadscan.inputs.logs.pairs import holds_pairs, read_pairs
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.logs.text import Block, text_blocks
from nadscan.inputs.report import OTHER_RECORD, InputReport
from nadscan.inputs.row_set import RowSet
from nadscan.inputs.sources import Stream

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*\{\s*"')

_Parts = Iterator[tuple[Dialect, Rows]]


def read_log(
    stream: Stream, given: Mapping[str, str], report: InputReport
) -> Iterator[Batch | RowSet]:
    if stream.head.startswith(parquet.MAGIC):
        form, parts = " in Parquet", parquet.read_parquet(stream, given, report)
    else:
        rest = text_blocks(stream, report)
        first = next(rest, Block(1, ""))
        if _JSON_START.search(first.text[:2000]):
            form, parts = " in JSON", read_json_lines(chain([first], rest), given, report)
        elif layout := find_layout(first.text):
            yield RowSet(report, *read_kdd(chain([first], rest), layout, report))
            return
        else:
            form, parts = "", _read_lines(first, rest, given, report)
    has_flows = False
    for dialect, rows in parts:
        report.kind = dialect.name + form
        report.columns |= dict.fromkeys(rows.header)
        if rows.count and len((batch := convert(dialect, rows, report)).records):
            has_flows = True
            yield batch
    if report.skipped[sampling.SAMPLED]:
        report.fail(sampling.ADVICE)
    if not has_flows and not report.damage and (report.skipped[OTHER_RECORD] or not report.kind):
        if form != " in Parquet":
            raise OtherLogError
        report.kind = "Parquet"


def _read_lines(
    first: Block, rest: Iterator[Block], given: Mapping[str, str], report: InputReport
) -> _Parts:
    if header := find_header(first.text, given):
        layout, lines = header
        below = Block(first.first_line + lines, "".join(first.text.split("\n", lines)[lines:]))
        return read_delimited(chain([below], rest), layout, given, report)
    if layout := find_headerless(first, given):
        return read_headerless(chain([first], rest), layout, report)
    if holds_pairs(first):
        return read_pairs(chain([first], rest), given, report)
    raise why_no_header(first.text, given)
