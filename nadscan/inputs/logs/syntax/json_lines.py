"""Read logs with one JSON object per line. A nested key is named by its path, as in flow.start."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import OtherLogError
from nadscan.inputs.accounting import OTHER_RECORD, InputReport, quoted
from nadscan.inputs.logs.dialects import DIALECTS, find_dialect, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.text import Block

_KEY = re.compile(r'"([^"\\]{1,60})" ?:')
_NESTING = re.compile(r'" ?: ?\{')
_MAX_KEYS, _MAX_DEPTH = 2000, 4
_KNOWN_NAMES = [name for log in DIALECTS for names in log.columns.values() for name in names]

_TYPES = {'"': pa.string(), "t": pa.bool_(), "f": pa.bool_()}  # By a value's first character.

_Path = tuple[str, ...]


class JsonReader:
    def __init__(self, given: Mapping[str, str], report: InputReport) -> None:
        self._given, self._report = given, report
        self._used: dict[str, _Path] = {}  # A writer may leave unset keys out of a whole block.

    def read(self, block: Block) -> tuple[Dialect, Rows] | None:
        """Return None if the block holds only records of another kind of log."""
        paths, given, report = self._used | _key_paths(block.text), self._given, self._report
        try:
            dialect = find_dialect(paths, given)
            dialect = dialect or find_dialect(paths, given, _is_other_zeek_log(block, paths))
        except OtherLogError:
            report.skip(OTHER_RECORD, len(block.lines()[1]))
            return None
        if not dialect:
            raise not_a_flow_log([paths], given)
        names = dialect.roles(paths)
        needed = {role: paths[name] for role, name in names.items()}
        columns, numbers = _read_fast(block, needed) or _read_line_by_line(block, needed, report)
        kept = (key for key in paths if key in names.values() or dialect.is_in_signature(key))
        self._used = {key: paths[key] for key in kept}
        return dialect, Rows(columns, names, numbers, list(paths), are_records=True)


def _is_other_zeek_log(block: Block, paths: dict[str, _Path]) -> bool:
    """Recognise Zeek logs whose records do not name two hosts, such as known_hosts or stats."""
    addresses = len(ADDRESS.findall(block.text))
    return "_path" in paths or ("ts" in paths and addresses < 2 * len(block.lines()[1]))


def _key_paths(text: str) -> dict[str, _Path]:
    """Map dotted names to key paths. Only the lines in which a key first appears are parsed."""
    keys = dict.fromkeys(_KEY.findall(text))
    if not _NESTING.search(text):
        return {key: (key,) for key in keys}
    nested = (tuple(name.split(".")) for name in _KNOWN_NAMES if "." in name)
    paths = list[_Path]()
    offsets = (text.find(f'"{key}"') for key in islice(keys, _MAX_KEYS))
    for start in sorted({text.rfind("\n", 0, offset) + 1 for offset in offsets}):
        line = text[start : text.find("\n", start) + 1 or None]
        record = _parse_object(line)
        paths += _leaves(record, ()) if record else [(key,) for key in _KEY.findall(line)]
    paths += [path for path in nested if all(part in keys for part in path)]
    return {".".join(path): path for path in paths}


def _leaves(value: Any, path: _Path) -> list[_Path]:
    if not isinstance(value, dict) or len(path) == _MAX_DEPTH:
        return [path]
    return [leaf for key, inner in value.items() for leaf in _leaves(inner, (*path, key))]


def _parse_object(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _read_fast(block: Block, paths: dict[str, _Path]) -> tuple[dict[str, pa.Array], Any] | None:
    """Parse the block with Arrow, or return None if it is damaged or a key has mixed types."""
    text, types = block.text, {}
    for path in paths.values():
        first_value = re.search(re.escape(f'"{path[-1]}"') + r" ?:\s*([^\sn])", text)
        types[path] = _TYPES.get(first_value[1] if first_value else '"', pa.float64())
    try:
        table = pyarrow.json.read_json(
            io.BytesIO(text.encode()),
            parse_options=pyarrow.json.ParseOptions(
                pa.schema(_arrow_fields(types)), unexpected_field_behavior="ignore"
            ),
        )
        table.validate(full=True)
        columns = {
            role: pc.struct_field(table[first], rest) if rest else table[first]
            for role, (first, *rest) in paths.items()
        }
    except (pa.ArrowException, UnicodeError):
        return None
    if len(table) != text.count("\n") + (not text.endswith("\n")):
        return None
    numbers = block.line_numbers(np.arange(len(table)))
    columns |= {r: c.cast(pa.string()) for r, c in columns.items() if c.type == pa.bool_()}
    return {role: column.combine_chunks() for role, column in columns.items()}, numbers


def _arrow_fields(types: dict[_Path, pa.DataType]) -> list[tuple[str, pa.DataType]]:
    inner: dict[str, dict[_Path, pa.DataType]] = {}
    for path, kind in types.items():
        inner.setdefault(path[0], {})[path[1:]] = kind
    return [(key, rest.get(()) or pa.struct(_arrow_fields(rest))) for key, rest in inner.items()]


def _read_line_by_line(
    block: Block, paths: dict[str, _Path], report: InputReport
) -> tuple[dict[str, pa.Array], Any]:
    records, numbers = [], []
    for number, line in block.numbered_lines():
        if (record := _parse_object(line)) is not None:
            records.append(record)
            numbers.append(number)
        elif not line.startswith("#"):
            report.lose("not a JSON object", 1, number, quoted(line))
    columns = {
        role: pa.array([_cell(record, path) for record in records], pa.string())
        for role, path in paths.items()
    }
    return columns, np.array(numbers, np.int64)


def _cell(value: Any, path: _Path) -> bytes | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    with suppress(TypeError, ValueError):
        if isinstance(value, list):  # The journal gives text that is not UTF-8 as a list of bytes.
            value = bytes(value).decode(errors="replace")
    # JSON can encode half a surrogate pair, which is not valid in an Arrow string.
    return None if value is None else str(value).encode(errors="replace")
