"""Split messages by regular expressions, or into cells that come in a fixed order."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import Mask
from nadscan.inputs.logs.envelope import AFTER_PROGRAM, REST_OF_HEADER, Messages
from nadscan.inputs.logs.fields.rows import matches, named_groups
from nadscan.inputs.logs.syntax.base import Fields, LineSyntax

SEPARATORS = "\t,;| "
REST_OF_LINE = "rest"  # The name of everything after the known cells.
_GROUP = re.compile(r"\(\?P<(\w+)>")


class Patterns(LineSyntax):
    """The named groups of the first expression that matches are a message's fields."""

    def __init__(self, marker: str, *patterns: str, lead_in: str = "") -> None:
        self.marker, self.lead_in, self._patterns = marker, lead_in, patterns

    def parse(self, messages: Messages) -> Fields:
        bodies = messages.bodies
        for old, new in (('"', ""), (";", ","), ("\t", ",")):  # Undo what a spreadsheet does.
            bodies = pc.replace_substring(bodies, old, new)
        return self._extract(bodies)

    def _extract(self, bodies: pa.Array) -> Fields:
        names = _GROUP.findall("".join(self._patterns))
        columns = dict.fromkeys(names, pa.nulls(len(bodies), pa.string()))
        for pattern in self._patterns:
            found = pc.extract_regex(bodies, pattern)
            for name, values in zip(found.type.names, found.flatten(), strict=True):
                columns[name] = pc.coalesce(columns[name], values)
            bodies = pc.if_else(found.is_valid(), None, bodies)
        return Fields(columns)


class PrefixedPatterns(Patterns):
    """For lines that begin with a prefix of the operator's choice, which could be any words.

    Such a line could be quoted by another program, so it must name the firewall as its `writer`.
    If it names no program, only `bare_prefix` may come before the marker.
    """

    def __init__(self, marker: str, *patterns: str, writer: str, bare_prefix: str) -> None:
        super().__init__(marker, *patterns)
        self._written = f"{REST_OF_HEADER}(?:{writer}).*(?:{marker})"
        self._bare = f"^(?:{bare_prefix})(?:{marker})"

    def finds(self, messages: Messages) -> Mask:
        is_own = matches(messages.bodies, self._written)
        if is_own.all():
            return is_own
        is_bare = matches(messages.bodies, self._bare)
        user_name = rf"\b[Uu]ser .*(?:{self.marker})"
        is_bare[is_bare] = ~matches(messages.bodies.filter(is_bare), user_name)
        return is_own | is_bare


class ProgramPatterns(Patterns):
    """For one program's messages: in syslog under its name, or in a file of its own.

    `own_start` matches how its lines begin in such a file, and may give their time.
    """

    def __init__(self, program: str, message: str, *patterns: str, own_start: str = "") -> None:
        self._tag = rf"{REST_OF_HEADER}(?:\S*/)?{program}{AFTER_PROGRAM}"
        self._tagged = rf"{self._tag}.*?(?:{message})"
        self._own_start = own_start and f'^"?(?:{own_start})'
        markers = (rf"{program}.*(?:{message})", _GROUP.sub("(?:", self._own_start))
        super().__init__("|".join(filter(None, markers)), *patterns)

    def finds(self, messages: Messages) -> Mask:
        return matches(messages.bodies, self._tagged) | self._is_own(messages)

    def parse(self, messages: Messages) -> Fields:
        tagged = pc.if_else(is_own := self._is_own(messages), None, messages.bodies)
        bodies = pc.replace_substring_regex(tagged, self._tag, "", max_replacements=1)
        columns = self._extract(pc.if_else(is_own, messages.lines, bodies)).columns
        if "(?P<start>" in self._own_start:
            return Fields({**columns, **named_groups(messages.lines, self._own_start)})
        return Fields(columns)

    def _is_own(self, messages: Messages) -> Mask:
        return matches(messages.lines, self._own_start or r"$.")


class Cells(LineSyntax):
    """Rows without a header. Expressions for the first few cells find a row within its line."""

    def __init__(self, names: Sequence[str], first_cells: Sequence[str], lead_in: str = "") -> None:
        self._names, self._first_cells, self.lead_in = names, first_cells, lead_in
        self.marker = self._row_start(f"[{SEPARATORS}]")

    def finds(self, messages: Messages) -> Mask:
        """Also try the whole lines, in case a time in the first cells was parsed as a header."""
        row = f'"?(?:{self.lead_in})(?i:{self._cells(f"[{SEPARATORS}]")})'
        return matches(messages.lines, rf"^\W*{row}") | messages.begin_with(row)

    def parse(self, messages: Messages) -> Fields:
        lines, width = messages.lines, len(self._names)
        starts = {separator: self._row_start(re.escape(separator)) for separator in SEPARATORS}
        separator = next((one for one in starts if matches(lines[:9], starts[one]).any()), ",")
        before_row = f"^.*?{starts[separator]}"
        lines = pc.replace_substring_regex(lines, before_row, r"\1", max_replacements=1)
        # No cell that is needed contains the separator, so any that does can be emptied.
        sep = re.escape(separator)
        lines = pc.replace_substring_regex(lines, rf'{sep}\\?"[^"]*{sep}[^"]*"', separator)
        lines = pc.replace_substring(lines, '"', "")
        lines = pc.replace_substring(lines, f"{separator} ", separator)
        padded = pc.binary_join_element_wise(lines, separator * width, "")
        cells = pc.split_pattern(padded, separator, max_splits=width)
        names = enumerate((*self._names, REST_OF_LINE))
        columns = {name: pc.list_element(cells, index) for index, name in names if name}
        is_short = np.asarray(pc.count_substring(lines, separator)) + 1 < width
        return Fields(columns, separator, is_short)

    def _row_start(self, separator: str) -> str:
        return rf"(?i)(?:^|[^\w.])({self._cells(separator)})"

    def _cells(self, separator: str) -> str:
        return f' ?"?{separator}[ "]*'.join(f"(?:{cell})" for cell in self._first_cells)
