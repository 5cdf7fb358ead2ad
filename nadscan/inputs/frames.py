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

    file = io.BytesIO()
    try:
        if hasattr(table, "select_dtypes"):
            # Such columns may hold anything, such as addresses as objects, or numbers and "-".
            mixed = (column for column, dtype in table.dtypes.items() if dtype.name == "object")
            table = pa.Table.from_pandas(table.astype(dict.fromkeys(mixed, "string")))
        pyarrow.parquet.write_table(pa.table(table), file, compression="none")
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{name}: {error}") from None
    file.seek(0)
    return Source(name, opened=file)
