"""Logs with one JSON object on each line."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.dialects import dialect_of, not_a_flow_log
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.report import InputReport

_SAMPLE_LINES = 200
_TEXT_ROLES = ("protocol", "state", "history", "log", "label")


def read_json_lines(blocks: Iterable[str], report: InputReport) -> Iterator[tuple[Dialect, Rows]]:
    dialect, examples = None, dict[str, Any]()
    for block in blocks:
        for line in block.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]:
            record = _record(line) or {}
            examples |= {key: value for key, value in record.items() if value is not None}
        if dialect is None:
            if not examples or block.lstrip().startswith("["):
                raise InputError(
                    "JSON, but not one object on each line. Convert it with: "
                    "jq -c 'if type == \"array\" then .[] else . end'"
                )
            dialect = _dialect(examples)
            report.kind = f"{dialect.name} in JSON"
        # A key may be absent from every sampled line, as Zeek's are when unset.
        names = dialect.roles(examples)
        for role, (usual_name, *_) in dialect.columns.items():
            if role not in names and usual_name not in names.values():
                names[role] = usual_name
        columns = _read_regular(block, names, examples) or _read_line_by_line(block, names, report)
        present = {
            role: column
            for role, column in columns.items()
            if role == "src_ip" or column.null_count < len(column)
        }
        yield dialect, Rows(present, names)


def _dialect(examples: dict[str, Any]) -> Dialect:
    if dialect := dialect_of(examples):
        return dialect
    if not str(examples.get("_path", "conn")).startswith("conn"):
        raise OtherZeekLogError
    raise not_a_flow_log([examples])


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _read_regular(
    block: str, names: dict[str, str], examples: dict[str, Any]
) -> dict[str, pa.Array] | None:
    """The quick way, for a block with no damage and one type for each key. Otherwise None."""
    types = {
        name: pa.string()
        if isinstance(examples.get(name, "" if role in _TEXT_ROLES else 0), str)
        else pa.float64()
        for role, name in names.items()
    }
    try:
        table = pyarrow.json.read_json(
            io.BytesIO(block.encode()),
            parse_options=pyarrow.json.ParseOptions(
                pa.schema(types), unexpected_field_behavior="ignore"
            ),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    return {role: table[name].combine_chunks() for role, name in names.items()}


def _read_line_by_line(
    block: str, names: dict[str, str], report: InputReport
) -> dict[str, pa.Array]:
    records = []
    for line in block.split("\n"):
        if (record := _record(line)) is not None:
            records.append(record)
        elif line.strip() and not line.startswith("#"):
            report.lose("not a JSON object", 1, line)
    return {
        role: pa.array([_cell(record.get(name)) for record in records], pa.string())
        for role, name in names.items()
    }


def _cell(value: Any) -> bytes | None:
    # JSON can spell half a surrogate pair, which is not valid in an Arrow string.
    return None if value is None else str(value).encode(errors="replace")
