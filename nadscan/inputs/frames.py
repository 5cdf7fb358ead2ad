"""Read a pandas frame or an Arrow table of flows, by passing it on as a Parquet log."""

import io
from typing import Any

from nadscan.core.errors import InputError
from nadscan.inputs.sources import Source


def is_table(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def table_source(table: Any, name: str) -> Source:
    import pyarrow as pa
    import pyarrow.parquet

    from nadscan.inputs.logs.syntax.kdd import find_layout

    file = io.BytesIO()
    # KDD rows can be read only from text.
    if hasattr(table, "to_csv") and find_layout(table.head().to_csv(index=False)) is not None:
        table.to_csv(file, index=False, header=all(isinstance(n, str) for n in table.columns))
        return Source(name, opened=io.BytesIO(file.getvalue()))
    try:
        if hasattr(table, "select_dtypes"):
            # A column of objects may mix types, such as numbers and "-".
            mixed = (column for column, dtype in table.dtypes.items() if dtype.name == "object")
            # Drop an index of row numbers: in a sorted table, it would give the label away.
            is_column = any(table.index.names) or table.index.dtype.kind == "M"
            table = table.astype(dict.fromkeys(mixed, "string"))
            table = pa.Table.from_pandas(table, preserve_index=is_column)
        pyarrow.parquet.write_table(pa.table(table), file, compression="none")
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    file.seek(0)
    return Source(name, opened=file)
