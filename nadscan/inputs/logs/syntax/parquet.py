"""Read Parquet logs. A column inside a struct is named by its path, as in source.ip."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from nadscan.core.errors import InputError
from nadscan.core.flow import SECOND_US
from nadscan.inputs.accounting import InputReport
from nadscan.inputs.logs.dialects import find_dialect, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.sources import Stream

MAGIC = b"PAR1"

_BATCH_ROWS = 100_000
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeError)


@contextmanager
def _opened(stream: Stream) -> Iterator[pyarrow.parquet.ParquetFile]:
    with ExitStack() as stack:
        if not (file := stream.plain_file):  # The index is at the end, so a pipe must be copied.
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
        try:
            yield pyarrow.parquet.ParquetFile(file, page_checksum_verification=True)
        except _READ_ERRORS:
            raise InputError("a Parquet file that is cut off, or whose index is damaged") from None


def read_whole(stream: Stream) -> pa.Table:
    with _opened(stream) as parquet:
        return _flatten(parquet.read())


def read_parquet(
    stream: Stream, given: Mapping[str, str], report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    report.position_unit = "row"
    with _opened(stream) as parquet:
        header = _flatten(parquet.schema_arrow.empty_table()).column_names
        if not (dialect := find_dialect(header, given)):
            raise not_a_flow_log([header], given)
        names = dialect.roles(header)
        for group in range(parquet.num_row_groups):
            end = report.reached + max(parquet.metadata.row_group(group).num_rows, 0)
            try:
                for batch in parquet.iter_batches(_BATCH_ROWS, [group], list(set(names.values()))):
                    batch.validate(full=True)
                    table = _flatten(pa.Table.from_batches([batch]))
                    columns = {role: _numbers_or_text(table, name) for role, name in names.items()}
                    numbers = report.reached + 1 + np.arange(len(table))
                    report.reached += len(table)
                    yield dialect, Rows(columns, names, numbers, header)
            except _READ_ERRORS:
                report.lose("damaged row group", end - report.reached, report.reached + 1)
                report.reached = end


def _flatten(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _numbers_or_text(table: pa.Table, name: str) -> pa.Array:
    """Convert a column to the values that a CSV file would have."""
    column = table.column(table.column_names.index(name)).combine_chunks()
    kind = column.type
    if pa.types.is_nested(kind) or pa.types.is_fixed_size_binary(kind):
        raise InputError(f"the column {name} holds neither text nor numbers, but {kind}")
    if pa.types.is_duration(kind) or (pa.types.is_timestamp(kind) and kind.tz):
        in_us = pa.duration("us") if pa.types.is_duration(kind) else pa.timestamp("us", "UTC")
        ticks = column.cast(in_us, safe=False).cast(pa.int64())
        return pc.divide(ticks.cast(pa.float64(), safe=False), SECOND_US)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = column.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    return column.cast(pa.string())
