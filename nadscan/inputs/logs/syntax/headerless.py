"""Logs that are known by the look of their rows, which may follow a prefix such as syslog's."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.dialects import DIALECTS
from nadscan.inputs.logs.dialects.base import REST_OF_LINE, Dialect
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.syntax.header import SEPARATORS, Layout, make_layout
from nadscan.inputs.logs.syntax.text import Block


def find_headerless(block: Block, given: Mapping[str, str]) -> Layout | None:
    lines, _ = block.lines()
    for dialect in DIALECTS:
        for separator in SEPARATORS if dialect.lead else ():
            layout = make_layout(dialect.with_given(given), separator, list(dialect.order))
            if matches(lines, _row_start(layout)).any():
                return layout
    return None


def read_headerless(
    blocks: Iterable[Block], layout: Layout, report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    start, separator = _row_start(layout), layout.separator
    has_rest = REST_OF_LINE in layout.dialect.columns
    places = layout.positions | ({REST_OF_LINE: layout.width} if has_rest else {})
    for block in blocks:
        lines, numbers = block.rows(start, report)
        lines = pc.replace_substring_regex(lines, f"^.*?{start}", r"\1", max_replacements=1)
        # No cell that we read has the separator in it, so any that does can be emptied.
        mark = re.escape(separator)
        lines = pc.replace_substring_regex(lines, rf'{mark}\\?"[^"]*{mark}[^"]*"', separator)
        lines = pc.replace_substring(
            pc.replace_substring(lines, '"', ""), f"{separator} ", separator
        )
        padded = pc.binary_join_element_wise(lines, separator * layout.width, "")
        cells = pc.split_pattern(padded, separator, max_splits=layout.width)
        columns = {role: pc.list_element(cells, place) for role, place in places.items()}
        rows = layout.rows(columns, numbers)
        is_short = np.asarray(pc.count_substring(lines, separator)) + 1 < layout.width
        rows.lose("wrong number of columns", is_short)
        yield layout.dialect, rows


def _row_start(layout: Layout) -> str:
    between = f' ?"?{re.escape(layout.separator)}[ "]*'
    return rf"(?i)(?:^|[^\w.])({between.join(f'(?:{cell})' for cell in layout.dialect.lead)})"
