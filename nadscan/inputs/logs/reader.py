"""One flow log, from its bytes to flows whose times are yet to be settled."""

import re
from collections.abc import Iterator
from itertools import chain

from nadscan.inputs.logs.convert import convert
from nadscan.inputs.logs.dates import Batch
from nadscan.inputs.logs.delimited import read_delimited
from nadscan.inputs.logs.jsonlines import read_json_lines
from nadscan.inputs.logs.text import text_blocks
from nadscan.inputs.report import InputReport
from nadscan.inputs.sources import Stream

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*(?:\[\s*)?\{\s*"')


def read_log(stream: Stream, report: InputReport) -> Iterator[Batch]:
    blocks = text_blocks(stream)
    first = next(blocks, "")
    read = read_json_lines if _JSON_START.search(first[:2000]) else read_delimited
    for dialect, rows in read(chain([first], blocks), report):
        if rows.count:
            yield convert(dialect, rows, report)
