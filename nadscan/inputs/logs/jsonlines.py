"""Logs with one JSON object on each line."""

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.dialects import dialect_of, not_a_flow_log
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.logs.text import ADDRESS
from nadscan.inputs.report import OTHER_ZEEK_RECORD, InputReport

_SPREAD_OVER_LINES = re.compile(r"\s*(\[|\{ *\n)")
_KEY = re.compile(r'"([^"\\]{1,60})" ?:')


def read_json_lines(blocks: Iterable[str], report: InputReport) -> Iterator[tuple[Dialect, Rows]]:
    used_keys: list[str] = []  # A writer may leave unset keys out of a whole block.
    for number, block in enumerate(blocks):
        if number == 0 and _SPREAD_OVER_LINES.match(block):
            raise InputError(
                "JSON, but not one object on each line. Convert it with: "
                "jq -c 'if type == \"array\" then .[] else . end'"
            )
        keys = dict.fromkeys([*used_keys, *_KEY.findall(block)])
        try:
            dialect = _dialect(keys, block)
        except OtherZeekLogError:
            report.skip(OTHER_ZEEK_RECORD, len(block.splitlines()))
            continue
        report.kind = f"{dialect.name} in JSON"
        names = dialect.roles(keys)
        columns = _read_regular(block, names) or _read_line_by_line(block, names, report)
        yield dialect, Rows(columns, names)
        used_keys = [*names.values(), *dialect.marks]
    if not report.kind:
        raise OtherZeekLogError


def _dialect(keys: Collection[str], block: str) -> Dialect:
    if dialect := dialect_of(keys):
        return dialect
    if "_path" in keys or ("ts" in keys and not ADDRESS.search(block)):
        raise OtherZeekLogError
    raise not_a_flow_log([keys])


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _read_regular(block: str, names: dict[str, str]) -> dict[str, pa.Array] | None:
    """The quick way, for a block with no damage and one type for each key. Otherwise None."""
    types = {}
    for name in names.values():
        first_value = re.search(re.escape(f'"{name}"') + r" ?:\s*([^\sn])", block)
        types[name] = pa.float64() if first_value and first_value[1] != '"' else pa.string()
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
