"""Read logs with one JSON object per line. A nested key is named by its path, as in flow.start."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import OtherLogError
from nadscan.core.flow import Array
from nadscan.inputs.accounting import OTHER_RECORD, InputReport, quoted
from nadscan.inputs.logs.dialects import DIALECTS, find_dialect, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.text import Block

_KEY = re.compile(r'"([^"\\]{1,60})')
_NESTING = re.compile(r'" ?: ?\{')
_MAX_KEYS, _MAX_DEPTH = 2000, 4
_KNOWN_NAMES = [
    name for log in DIALECTS for names in log.columns.values() for name in names.split("|")
]

# By a value's first character.
_TYPES = {'"': pa.string(), "t": pa.bool_(), "f": pa.bool_(), "[": pa.list_(pa.string())}

_ITEMS = "[]"  # In a path, this stands for a list. Its values are joined by commas.

_Path = tuple[str, ...]
_Columns = tuple[dict[str, pa.Array], Array]  # With the line numbers.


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
        self._used = {key: paths[key] for key in dialect.used_keys(paths)}
        return dialect, Rows(columns, names, numbers, list(paths), are_records=True)


def _is_other_zeek_log(block: Block, paths: dict[str, _Path]) -> bool:
    """Recognise Zeek logs whose records do not name two hosts, such as known_hosts or stats."""
    addresses = len(ADDRESS.findall(block.text))
    return "_path" in paths or ("ts" in paths and addresses < 2 * len(block.lines()[1]))


def _keys(text: str) -> dict[str, None]:
    """Return the distinct keys in order. A regular expression would take ten times as long."""
    data = np.frombuffer(text.encode() + b"  ", np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    if len(quotes) < 2:
        return {}
    following = data[quotes[1:] + 1]
    spaced = np.flatnonzero(following == ord(" "))
    following[spaced] = data[quotes[spaced + 1] + 2]
    buffers = pa.py_buffer(quotes), pa.py_buffer(data)
    pieces = pa.LargeStringArray.from_buffers(len(following), *buffers)  # From quote to quote.
    found = map(_KEY.fullmatch, pieces.filter(following == ord(":")).unique().to_pylist())
    return dict.fromkeys(key[1] for key in found if key)


def _key_paths(text: str) -> dict[str, _Path]:
    """Map dotted names to key paths. Only the lines in which a key first appears are parsed."""
    keys = _keys(text)
    if not _NESTING.search(text):
        return {key: (key,) for key in keys}
    nested = (tuple(name.split(".")) for name in _KNOWN_NAMES if "." in name)
    paths = list[_Path]()
    offsets = (text.find(f'"{key}"') for key in islice(keys, _MAX_KEYS))
    for start in sorted({text.rfind("\n", 0, offset) + 1 for offset in offsets}):
        line = text[start : text.find("\n", start) + 1 or None]
        record = _parse_object(line)
        paths += _leaves(record, ()) if record else [(key,) for key in _keys(line)]
    found = {".".join(key for key in path if key != _ITEMS): path for path in paths}
    guessed = {".".join(path): path for path in nested if all(part in keys for part in path)}
    return found | {name: path for name, path in guessed.items() if name not in found}


def _leaves(value: Any, path: _Path) -> list[_Path]:
    if isinstance(value, list) and value and isinstance(value[0], str | dict):
        return _leaves(value[0], (*path, _ITEMS)) if len(path) < _MAX_DEPTH else [path]
    if not isinstance(value, dict) or len(path) == _MAX_DEPTH:
        return [path]
    return [leaf for key, inner in value.items() for leaf in _leaves(inner, (*path, key))]


def _parse_object(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _read_fast(block: Block, paths: dict[str, _Path]) -> _Columns | None:
    """Parse the block with Arrow, or return None if it is damaged or a key has mixed types."""
    text, types = block.text, {}
    for path in paths.values():
        first_value = re.search(re.escape(f'"{path[-1]}"') + r" ?:\s*([^\sn])", text)
        types[path] = _TYPES.get(first_value[1] if first_value else '"', pa.float64())
    try:
        schema = pa.schema(_arrow_type(types))
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
        table = pyarrow.json.read_json(pa.BufferReader(text.encode()), parse_options=options)
        table.validate(full=True)
        columns = {role: _at(table[p[0]].combine_chunks(), p[1:]) for role, p in paths.items()}
    except (pa.ArrowException, UnicodeError):
        return None
    is_whole = len(table) == block.line_count
    return (columns, block.line_numbers(np.arange(len(table)))) if is_whole else None


def _at(column: pa.Array, path: Sequence[str]) -> pa.Array:
    if pa.types.is_list(column.type):
        items = _at(column.values, path[1:]).cast(pa.string()).fill_null("")
        return pc.binary_join(pa.ListArray.from_arrays(column.offsets, items), ",")
    if path:
        return _at(pc.struct_field(column, path[0]), path[1:])
    return column.cast(pa.string()) if column.type == pa.bool_() else column


def _arrow_type(types: dict[_Path, pa.DataType]) -> pa.DataType:
    inner: dict[str, dict[_Path, pa.DataType]] = {}
    for path, kind in types.items():
        if not path:
            return kind
        inner.setdefault(path[0], {})[path[1:]] = kind
    if _ITEMS in inner:
        return pa.list_(_arrow_type(inner[_ITEMS]))
    return pa.struct([(key, _arrow_type(rest)) for key, rest in inner.items()])


def _read_line_by_line(block: Block, paths: dict[str, _Path], report: InputReport) -> _Columns:
    records, numbers = [], []
    for number, line in block.numbered_lines():
        if (record := _parse_object(line)) is not None:
            records.append(record)
            numbers.append(number)
        elif not line.startswith("#"):
            report.lose("not a JSON object", 1, number, quoted(line))
    cells = {role: [_cell(record, path) for record in records] for role, path in paths.items()}
    columns = {role: pa.array(values, pa.string()) for role, values in cells.items()}
    return columns, np.array(numbers, np.int64)


def _cell(value: Any, path: _Path) -> bytes | None:
    if isinstance(value, list):
        with suppress(TypeError, ValueError):  # The journal gives bytes if they are not UTF-8.
            return bytes(value).decode(errors="replace").encode()
        items = (item for item in value if not isinstance(item, list))
        return b",".join(_cell(item, path[1:]) or b"" for item in items)
    if path:
        return _cell(value.get(path[0]), path[1:]) if isinstance(value, dict) else None
    # JSON can encode half a surrogate pair, which is not valid in an Arrow string.
    return None if value is None else str(value).encode(errors="replace")
