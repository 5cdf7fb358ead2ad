"""Read any table of features, as CSV or Parquet: each column as numbers, or else as categories."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.errors import InputError
from nadscan.core.flow import Array, Mask
from nadscan.core.table import NO_VALUE, Category, Column, Table, column_names, concat_tables
from nadscan.inputs.accounting import LINE_OF_TEXT, InputReport, quoted
from nadscan.inputs.logs.fields.number_parsing import decimals
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.syntax.header import first_lines, split_cells
from nadscan.inputs.logs.syntax.patterns import SEPARATORS
from nadscan.inputs.logs.syntax.text import BLANK, Block

_CELL_END = "\x1f"
_NUMBER = re.compile(
    r"(?!(\d+\.){3}\d+$)"  # An IPv4 address is not a number with thousands.
    r"[-+]?((\d+([.,' ]\d{3})*([.,]\d+)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)"
)
_TOTALS = r"(?i)^\W*(grand |sub)?(total|sum)s?\W*[,;|\t]"
_REPEATED, _AFTER_REPEAT, _MIN_TITLES = "fwd header length", "fwd avg bytes/bulk", 4
_DASH = "-"  # A value such as "no service" among words, but unknown among numbers.
_TRUTHS = {"true": "1", "false": "0"}


def feature_name(text: str) -> str:
    """Make " Flow Bytes/s" flow_bytes_s, so that every spelling names the same column."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", text).casefold()).strip("_")


def feature_names(header: Iterable[str]) -> list[str]:
    """A repeated name gets a number, as pandas gives it."""
    seen, names = Counter[str](), []
    for name in (feature_name(text) or "unnamed" for text in header):
        names.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


def split_lines(lines: pa.Array, separator: str, width: int) -> tuple[pa.Array, Array, Array]:
    """Return the cells, padded to `width`, and their counts with and without empty last ones."""
    if separator == " " or pc.match_substring(lines, '"').true_count:
        joined = [_CELL_END.join(split_cells(line, separator)) for line in lines.to_pylist()]
        lines, separator = pa.array(joined, pa.string()), _CELL_END
    cells = np.asarray(pc.count_substring(lines, separator)) + 1
    filled = np.asarray(pc.count_substring(pc.utf8_rtrim(lines, f"{separator} "), separator)) + 1
    padded = pc.binary_join_element_wise(lines, separator * width, "")
    return pc.split_pattern(padded, separator, max_splits=width + 1), cells, filled


def lose_rows(
    report: InputReport, reason: str, texts: pa.Array, numbers: Array, which: Mask
) -> None:
    if which.any():
        first = int(which.argmax())
        report.lose(reason, int(which.sum()), int(numbers[first]), quoted(texts[first].as_py()))


def read_text_table(
    first: Block, rest: Iterable[Block], report: InputReport
) -> tuple[Table, Array]:
    """Return the usable rows and their row numbers, which start at 1 and count damaged rows."""
    report.kind = "table"
    separator, header_line, header, titles = _find_header(first.text)
    names, tables, usable = feature_names(titles), [], []
    has_numbers = any(re.search(r"\d", line) for line in first_lines(first.text)[header_line:])
    for block in chain([first], rest):
        lines, numbers = block.lines()
        is_row = (numbers > header_line) & np.asarray(pc.not_equal(lines, header))
        is_text = ~np.asarray(pc.match_substring(pc.utf8_rtrim(lines, BLANK), separator))
        is_units = (numbers == header_line + 1) & ~matches(lines, r"\d") & has_numbers
        is_text |= is_units | matches(lines, _TOTALS)
        report.skip(LINE_OF_TEXT, int(np.sum(is_row & is_text)))
        lines, numbers = lines.filter(is_row & ~is_text), numbers[is_row & ~is_text]
        cells, counts, filled = split_lines(lines, separator, len(names))
        usable.append((counts >= len(names)) & (filled <= len(names)))
        lose_rows(report, "wrong number of columns", lines, numbers, ~usable[-1])
        cells = cells.filter(usable[-1])
        tables.append(_parsed(names, (pc.list_element(cells, n) for n in range(len(names)))))
    report.used = sum(map(len, tables))
    return stack_tables(tables), np.flatnonzero(np.concatenate(usable)) + 1


def read_arrow_table(table: pa.Table, report: InputReport) -> tuple[Table, Array]:
    report.kind, report.used = "table in Parquet", len(table)
    kept = [n for n, kind in enumerate(table.schema.types) if not pa.types.is_nested(kind)]
    columns = (table.column(n).combine_chunks() for n in kept)
    names = feature_names(table.column_names[n] for n in kept)
    return _parsed(names, columns), np.arange(len(table)) + 1


def _find_header(text: str) -> tuple[str, int, str, list[str]]:
    """Return the separator, and the header's line number, text and column names."""
    lines = {n: line for n, line in enumerate(first_lines(text), 1) if line.strip(BLANK)}

    def commonest_width(separator: str) -> tuple[int, int]:
        widths = Counter(len(split_cells(line, separator)) for line in lines.values())
        return max(((times, width) for width, times in widths.items() if width > 1), default=(0, 0))

    separator = max(SEPARATORS[:-1], key=commonest_width)
    width = commonest_width(separator)[1]
    for number, line in lines.items():
        cells = [cell.strip().lower() for cell in split_cells(line, separator)]
        if len(cells) == width - 1 > _MIN_TITLES and not any(map(_NUMBER.fullmatch, cells)):
            # CICFlowMeter's daily files leave out the title of a column that they write twice.
            if _AFTER_REPEAT not in cells:
                raise InputError(f"its header names {width - 1} columns, but its rows have {width}")
            cells.insert(cells.index(_AFTER_REPEAT), _REPEATED)
        if len(cells) == width and 2 * sum(map(bool, cells)) > width:
            if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) < width:
                return separator, number, line, cells
            break
    raise InputError("it has no header. Its first row must name the columns")


def _parsed(names: Sequence[str], columns: Iterable[pa.Array]) -> Table:
    return Table(dict(zip(names, map(_column, columns), strict=True)))


def _column(values: pa.Array) -> Column:
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    values = values.cast(pa.float64(), safe=False) if is_number else values.cast(pa.string())
    rows = Rows({"": values}, {}, np.arange(len(values)))
    if (numbers := rows.plain_numbers("")) is not None and (is_number or rows.is_set("").any()):
        return _finite(numbers)
    column = rows.categories("", lambda text: _TRUTHS.get(text.lower(), text.lower()))
    if column.values and all(map(_NUMBER.fullmatch, column.values)):
        return as_numbers(column)
    codes = np.where(matches(values, rf"^\s*{_DASH}\s*$"), len(column.values), column.codes)
    return Category.of([*column.values, _DASH * (len(column.values) in codes), ""], codes)


def without_dashes(column: Category) -> Category:
    return Category.of([*(one * (one != _DASH) for one in column.values), ""], column.codes)


def _finite(numbers: Array) -> Array:
    """Replace infinities, such as a rate over a duration of zero, by NaN."""
    return np.where(abs(numbers) <= np.finfo("f4").max, numbers, np.nan).astype(np.float32)


def as_numbers(column: Column) -> Array:
    """Convert a column to numbers. Words become NaN."""
    if not isinstance(column, Category):
        return column
    texts = [text if _NUMBER.fullmatch(text) else "" for text in column.values]
    return _finite(np.array([*decimals(texts), np.nan])).take(column.codes)


def as_category(column: Column) -> Category:
    if isinstance(column, Category):
        return column
    values, indices = np.unique(column, return_inverse=True)
    return Category.of(["" if np.isnan(value) else f"{value:.7g}" for value in values], indices)


def _count_words(column: Column) -> tuple[int, int]:
    """Return how many values are words, and how many are numbers."""
    numbers = int(np.sum(~np.isnan(as_numbers(column))))
    if not isinstance(column, Category):
        return 0, numbers
    return int(np.sum(without_dashes(column).codes != NO_VALUE)) - numbers, numbers


def stack_tables(tables: Sequence[Table]) -> Table:
    """Keep the columns that all tables have. A column is numeric if at most 5% of it is words."""
    converters = {}
    for name in tables[0].columns:
        if all(name in table.columns for table in tables):
            words, numbers = np.sum([_count_words(table.columns[name]) for table in tables], axis=0)
            converters[name] = as_numbers if 19 * words <= numbers else as_category
    converted = ({name: to(one.columns[name]) for name, to in converters.items()} for one in tables)
    return concat_tables(list(map(Table, converted)))


def conformed(table: Table, features: Iterable[str]) -> Table:
    """Make each column numeric or categorical as it was in training, whatever these rows hold."""
    features, columns = set(features), dict(table.columns)
    for name in columns.keys() & set(column_names(features)):
        if name in features:
            columns[name] = as_numbers(columns[name])
        else:
            column = as_category(columns[name])
            columns[name] = column if f"{name}={_DASH}" in features else without_dashes(column)
    return Table(columns)
