"""Read logs of key=value pairs, with one record per line."""

import re
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.errors import OtherLogError
from nadscan.inputs.accounting import OTHER_RECORD, InputReport
from nadscan.inputs.logs.dialects import find_dialect, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.text import Block

_BEFORE_KEY = r'(?:^|[\s,;|>"])'
_KEY = re.compile(rf"{_BEFORE_KEY}([A-Za-z][\w.-]{{0,40}})=")
_RECORD = rf"(?:{_BEFORE_KEY}[A-Za-z][\w.-]*=.*){{4}}"
_VALUE = r'=(?:""\s|"+(?P<quoted>[^",]*)|(?P<bare>[^\s,;|"]*))'
# Quoted values with = in them are emptied, or a host or user name could pass for more pairs.
_QUOTED_WITH_EQUALS = r'="(?:[^"\\]|\\.)*=(?:[^"\\]|\\.)*"'
_SYSLOG_TIME = r"^(?:<\d+>(?:1 )?)?(\d{4}-\d\d-\d\dT\S+) "  # The older format has no year.


def is_key_value_log(block: Block) -> bool:
    lines, _ = block.lines()
    return bool(2 * pc.match_substring_regex(lines, _RECORD).true_count > len(lines))


def read_key_value(
    blocks: Iterable[Block], given: Mapping[str, str], report: InputReport
) -> Iterator[tuple[Dialect, Rows]]:
    keys: dict[str, None] = {}
    for block in blocks:
        lines, numbers = block.rows(_RECORD, report)
        lines = pc.replace_substring_regex(lines, _QUOTED_WITH_EQUALS, "=")
        lines = pc.replace_substring_regex(lines, _SYSLOG_TIME, r"syslog_time=\1 ")
        keys |= dict.fromkeys(_KEY.findall("\n".join(lines.to_pylist())))
        try:
            dialect = find_dialect(keys, given)
        except OtherLogError:
            report.skip(OTHER_RECORD, len(lines))
            continue
        if not dialect:
            raise not_a_flow_log([keys], given)
        names = dialect.roles(keys)
        columns = {role: _values(lines, name) for role, name in names.items()}
        yield dialect, Rows(columns, names, numbers, list(keys), are_records=True)
        keys = dict.fromkeys(
            key for key in keys if key in names.values() or dialect.is_in_signature(key)
        )


def _values(lines: pa.Array, key: str) -> pa.Array:
    found = pc.extract_regex(lines, _BEFORE_KEY + re.escape(key) + _VALUE)
    return pc.binary_join_element_wise(*found.flatten(), "")
