"""Split messages in ArcSight's Common Event Format (CEF) and QRadar's LEEF into their fields."""

import re
from collections import ChainMap

import pyarrow as pa
import pyarrow.compute as pc

from nadscan.inputs.logs.envelope import Messages
from nadscan.inputs.logs.syntax.base import Fields, LineSyntax
from nadscan.inputs.logs.syntax.key_value import UP_TO_NEXT_KEY, Values

VENDOR, EVENT_ID, EVENT = "header vendor", "header event id", "header event"

_FIELD = r"(?:[^|\\]|\\.)*"
_SENDER = rf"(?P<vendor>{_FIELD})\|(?:{_FIELD}\|){{2}}(?P<id>{_FIELD})\|"
_HEX_DELIMITER = re.compile(r"0?x([\da-fA-F]{2})")


class Cef(LineSyntax):
    # A syslog daemon may take "CEF:" for the program's tag, and leave it out.
    marker = r"(?:\bCEF: ?\d|(?:^| )0)\|"

    def parse(self, messages: Messages) -> Fields:
        header = rf"{self.marker}{_SENDER}(?P<event>{_FIELD})\|{_FIELD}\|"
        vendors, ids, events, rest = _split(messages.bodies, header)
        return _fields(rest, {VENDOR: vendors, EVENT_ID: ids, EVENT: events})


class Leef(LineSyntax):
    marker = r"\bLEEF: ?\d(?:\.\d)?\|"

    def parse(self, messages: Messages) -> Fields:
        delimiter = r"(?:(?P<delimiter>[^\w]?|0?x[\da-fA-F]{2})\|)?"  # Version 2 may declare one.
        vendors, events, declared, rest = _split(messages.bodies, self.marker + _SENDER + delimiter)
        # Syslog daemons write a tab as #011, and Palo Alto's firewalls put bars between the pairs.
        for name in {"#011", "|", *filter(None, declared.unique().to_pylist()[:9])}:
            code = _HEX_DELIMITER.fullmatch(name)
            rest = pc.replace_substring(rest, chr(int(code[1], 16)) if code else name, "\t")
        return _fields(rest, {VENDOR: vendors, EVENT: events})


def _split(bodies: pa.Array, header: str) -> list[pa.Array]:
    """Return the header's groups, and then what follows it."""
    rest = pc.replace_substring_regex(bodies, f"^.*?{header}", "", max_replacements=1)
    return [*pc.extract_regex(bodies, header).flatten(), rest]


def _fields(pairs: pa.Array, header: dict[str, pa.Array]) -> Fields:
    values = Values(pairs, "=", UP_TO_NEXT_KEY)
    return Fields(ChainMap(header, values))  # type: ignore[arg-type]
