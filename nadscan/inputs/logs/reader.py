"""One flow log, from its bytes to flows."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from nadscan.errors import InputError
from nadscan.flow import NO_TIME, Flows
from nadscan.inputs.logs.convert import convert
from nadscan.inputs.logs.delimited import read_delimited
from nadscan.inputs.logs.jsonlines import read_json_lines
from nadscan.inputs.logs.text import text_blocks
from nadscan.inputs.logs.times import Times
from nadscan.inputs.options import DateOrder
from nadscan.inputs.report import InputReport
from nadscan.inputs.sources import Stream

_JSON_START = re.compile(r'(?:\A|\n)[ \t]*(?:\[\s*)?\{\s*"')


def read_log(stream: Stream, order: DateOrder | None, report: InputReport) -> Iterator[Flows]:
    blocks = text_blocks(stream)
    first = next(blocks, "")
    read = read_json_lines if _JSON_START.search(first[:2000]) else read_delimited
    # Rows wait here until some date, such as the 13th of a month, shows which comes first.
    waiting: list[tuple[Flows, Times]] = []
    for dialect, rows in read(chain([first], blocks), report):
        if not rows.count:
            continue
        flows, times = convert(dialect, rows, report)
        waiting.append((flows, times))
        order = order or _order_shown_by(times)
        if order or (len(waiting) == 1 and np.array_equal(times.day_first, times.month_first)):
            yield from (_timed(*batch, order, report) for batch in waiting)
            waiting.clear()
    if waiting:
        raise InputError(
            "its dates could be day/month or month/day. "
            "Say which with --date-order day-first or --date-order month-first"
        )


def _order_shown_by(times: Times) -> DateOrder | None:
    lead = np.sum(times.day_first != NO_TIME) - np.sum(times.month_first != NO_TIME)
    return None if lead == 0 else DateOrder.DAY_FIRST if lead > 0 else DateOrder.MONTH_FIRST


def _timed(flows: Flows, times: Times, order: DateOrder | None, report: InputReport) -> Flows:
    chosen, other = times.day_first, times.month_first
    if order is DateOrder.MONTH_FIRST:
        chosen, other = other, chosen
    flows["start_us"] = chosen
    fits = (chosen != NO_TIME) | (other == NO_TIME)
    report.lose(f"date is not {order}", int(np.sum(~fits)))
    report.use(chosen[fits])
    return flows.compress(fits)
