"""One text input, from its bytes to flows whose times are yet to be settled, or to KDD rows."""

import re
from collections.abc import Iterator
from itertools import chain

from nadscan.inputs.logs.convert import convert
from nadscan.inputs.logs.dates import Batch
from nadscan.inputs.logs.delimited import read_delimited
from nadscan.inputs.logs.jsonlines import read_json_lines
from nadscan.inputs.logs.kdd import find_layout, read_kdd
from nadscan.inputs.logs.text import text_blocks
from nadscan.inputs.report import InputReport
from nadscan.inputs.row_set import RowSet
from nadscan.inputs.sources import Stream

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*(?:\[\s*)?\{\s*"')


def read_log(stream: Stream, report: InputReport) -> Iterator[Batch | RowSet]:
    rest = text_blocks(stream)
    first = next(rest, "")
    blocks, is_json = chain([first], rest), _JSON_START.search(first[:2000])
    if not is_json and (layout := find_layout(first)):
        yield RowSet(report, *read_kdd(blocks, layout, report))
        return
    for dialect, rows in (read_json_lines if is_json else read_delimited)(blocks, report):
        if rows.count:
            yield convert(dialect, rows, report)
