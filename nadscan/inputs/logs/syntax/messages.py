"""Read logs whose lines each stand alone, such as a syslog file that several programs write to."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError, OtherLogError
from nadscan.engine.workers import map_ahead
from nadscan.inputs import accounting
from nadscan.inputs.accounting import OTHER_MESSAGE, InputReport, quoted
from nadscan.inputs.logs.dialects import DIALECTS, find_dialect, generic, not_a_flow_log
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.envelope import REPEAT_NOTICE, TAG, Messages, open_messages
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.syntax.base import Fields, LineSyntax
from nadscan.inputs.logs.syntax.json_lines import JsonReader
from nadscan.inputs.logs.syntax.key_value import Pairs
from nadscan.inputs.logs.syntax.text import Block

_SYNTAXES = [(syntax, dialect) for dialect in DIALECTS for syntax in dialect.lines]
_ANY_MARKER = "|".join(f"(?:{syntax.marker})" for syntax, _ in _SYNTAXES)
_ANY_PAIRS = Pairs(r'(?:(?:^|[\s,;|>"])[A-Za-z][\w.-]*=.*){4}')
_FIRST_PAIR = r'"?[A-Za-z][\w.-]*='
_JSON = r'(?:@cee: ?)?\{\s*".*\}$'
_CISCO_TAG = r"%\w+-[\w-]*\d-\w+:"
_TWO_ADDRESSES = f"(?:{ADDRESS.pattern}).*(?:{ADDRESS.pattern})"
_SAMPLE_LINES, _MAX_MESSAGE = 50, 8192

_Part = tuple[Dialect, Rows]


def holds_messages(block: Block, only_known: bool = False) -> bool:
    """Check for a known device's lines, or for mostly syslog headers or key=value pairs."""
    messages = open_messages(*block.lines())
    is_message = messages.is_wrapped | matches(messages.lines, _ANY_PAIRS.marker)
    if 2 * is_message.sum() > len(is_message) and not only_known:
        return True
    return any(matches(messages.lines, syntax.marker).any() for syntax, _ in _SYNTAXES)


class MessageReader:
    def __init__(self, given: Mapping[str, str], report: InputReport) -> None:
        self._given, self._report = given, report
        self._json = JsonReader(given, report)
        self._keys: dict[str, None] = {}  # A writer may leave unset keys out of a whole block.
        self.refusal: InputError | None = None  # Why some records were not understood.

    def read_blocks(self, blocks: Iterable[Block]) -> Iterator[_Part]:
        for parts, rest in map_ahead(partial(_split_block, self._given), _with_last_lines(blocks)):
            yield from parts
            yield from self._read_others(rest)

    def read(self, messages: Messages) -> Iterator[_Part]:
        parts, rest = _split(self._given, messages)
        yield from parts
        yield from self._read_others(rest)

    def _read_others(self, messages: Messages) -> Iterator[_Part]:
        """Read JSON and key=value records by their keys, and count the remaining lines."""
        is_json = messages.begin_with(_JSON)
        has_pairs = messages.begin_with(_FIRST_PAIR) & matches(messages.bodies, _ANY_PAIRS.marker)
        has_pairs &= ~is_json
        self._count(messages.filter(~is_json & ~has_pairs))
        for which, read in ((is_json, self._read_json), (has_pairs, self._read_pairs)):
            try:
                if which.any():
                    yield from read(messages.filter(which))
            except OtherLogError:
                self._report.skip(accounting.OTHER_RECORD, int(which.sum()))
            except InputError as error:
                is_telling = ~messages.is_wrapped | matches(messages.bodies, _TWO_ADDRESSES)
                if 2 * np.sum(which & is_telling) >= len(which):
                    self.refusal = self.refusal or error
                self._count(messages.filter(which))

    def _read_json(self, messages: Messages) -> Iterator[_Part]:
        records = [body[body.index("{") :] for body in messages.bodies.to_pylist()]
        if part := self._json.read(Block(0, "\n".join(records), messages.numbers)):
            dialect, rows = part
            own = messages.filter(np.isin(messages.numbers, rows.line_numbers))
            yield _among_others(dialect, _with_envelope(rows, own), own)

    def _read_pairs(self, messages: Messages) -> Iterator[_Part]:
        fields = _ANY_PAIRS.parse(messages)
        keys = self._keys | dict.fromkeys(fields.columns)
        dialect = find_dialect(keys, self._given)
        if not dialect or dialect.name == generic.WRAPPER.name:
            raise not_a_flow_log([keys], self._given)
        self._keys = dict.fromkeys(dialect.used_keys(keys))
        yield _among_others(dialect, _rows(dialect, fields, messages), messages)

    def _count(self, messages: Messages) -> None:
        """Report unread lines. One with an address but no valid header counts as damage."""
        is_other = messages.is_wrapped | matches(messages.lines, r"^\s{4}")  # A continued message.
        is_other |= np.asarray(messages.times.is_valid()) & matches(messages.bodies, f"^[ :]*{TAG}")
        is_other |= messages.begin_with(_CISCO_TAG)
        is_lost = ~is_other & matches(messages.lines, ADDRESS.pattern)
        quotations = int(matches(messages.lines.filter(is_other), _ANY_MARKER).sum())
        self._report.skip(accounting.QUOTATION, quotations)
        self._report.skip(OTHER_MESSAGE, int(is_other.sum()) - quotations)
        self._report.skip(accounting.LINE_OF_TEXT, int(np.sum(~is_other & ~is_lost)))
        if is_lost.any():
            lost = messages.filter(is_lost)
            detail = quoted(lost.lines[0].as_py())
            self._report.lose("unreadable line", len(lost.lines), int(lost.numbers[0]), detail)


def _among_others(dialect: Dialect, rows: Rows, messages: Messages) -> _Part:
    """Skip other programs' records in a shared syslog, so that they are not taken for damage."""
    if dialect.prepare is generic.PORTS_IN_ADDRESSES.prepare:
        dialect.prepare(rows)  # It raises an error if there are no ports.
    rows.skip(OTHER_MESSAGE, messages.is_wrapped & rows.has_no_hosts())
    return dialect, rows


def _with_last_lines(blocks: Iterable[Block]) -> Iterator[tuple[str, Block]]:
    """Pair each block with the message before it, in case it begins "last message repeated"."""
    last = ""
    for block in blocks:
        yield last, block
        lines = reversed(block.text[-_MAX_MESSAGE:].splitlines())
        last = next((line for line in lines if f"last {REPEAT_NOTICE}" not in line), last)


def _split_block(given: Mapping[str, str], task: tuple[str, Block]) -> tuple[list[_Part], Messages]:
    last, block = task
    if f"last {REPEAT_NOTICE}" not in block.text[:_MAX_MESSAGE]:
        return _split(given, open_messages(*block.lines()))
    messages = open_messages(*Block(block.first_line - 1, f"{last}\n{block.text}").lines())
    return _split(given, messages.filter(messages.numbers >= block.first_line))


def _split(given: Mapping[str, str], messages: Messages) -> tuple[list[_Part], Messages]:
    """Return the rows of each known device, and the other messages."""
    is_open = matches(messages.lines, ADDRESS.pattern)
    is_taken, parts = np.zeros(len(is_open), np.bool_), []

    def take(entries: Iterable[tuple[LineSyntax, Dialect]]) -> None:
        for syntax, dialect in entries:
            if not len(rest := messages.lines.filter(is_open)):
                return
            has_marker = matches(rest, syntax.marker).any()
            if has_marker and (is_own := ~is_taken & syntax.finds(messages)).any():
                own, dialect = messages.filter(is_own), dialect.with_user_columns(given)
                parts.append((dialect, _rows(dialect, syntax.parse(own), own)))
                is_taken[is_own], is_open[is_own] = True, False

    # Trying each marker on a sample first spares most of them a pass over all the lines.
    sample = messages.lines.take(np.flatnonzero(is_open)[:_SAMPLE_LINES])
    likely = [entry for entry in _SYNTAXES if matches(sample, entry[0].marker).any()]
    take(likely)
    if is_open.any():
        is_open[is_open] = matches(messages.lines.filter(is_open), _ANY_MARKER)
        take(entry for entry in _SYNTAXES if entry not in likely)
    return parts, messages.filter(~is_taken)


def _rows(dialect: Dialect, fields: Fields, messages: Messages) -> Rows:
    header = list(fields.columns)
    names = dialect.roles(header)
    columns = {role: fields.columns[name] for role, name in names.items()}
    rows = Rows(columns, names, messages.numbers, header, fields.separator, are_records=True)
    if fields.is_short is not None:
        rows.lose("wrong number of columns", fields.is_short)
    return _with_envelope(rows, messages)


def _with_envelope(rows: Rows, messages: Messages) -> Rows:
    for role, column in messages.roles().items():
        rows.fill(role, column)
    return rows
