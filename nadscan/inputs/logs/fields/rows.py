"""Hold a block of a log's rows as columns named by role, and parse the values in them."""

import re
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.addresses import halves, pack_address
from nadscan.core.flow import IPV4_PREFIX, NO_PORT, Array, Mask
from nadscan.core.table import Category
from nadscan.inputs.logs.fields import number_parsing as parsing

SPARE = " spare"
UNSET = ("", "-", "(empty)", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")
_TRIED_ROWS = 100
PADDING = " \t\u00a0\u202f\ufeff"

_NO_ADDRESS, _UNSET = pa.array(["0.0.0.0", "::"]), pa.array(UNSET)

# What a fault costs. Skipped rows hold no flow, whereas lost ones may have held one.
ROW_SKIPPED, ROW_LOST, CELL_UNREADABLE = range(3)


class Fault(NamedTuple):
    effect: int
    reason: str
    role: str  # That of the unreadable cells.
    which: Mask


class Rows:
    """Reads values by role, such as src_ip. A role that the log lacks is unset in every row."""

    def __init__(
        self,
        columns: Mapping[str, pa.Array],
        names: Mapping[str, str],
        line_numbers: Array,
        header: Sequence[str] = (),
        separator: str = ",",
        are_tidy: bool = False,  # No value is padded, and unset values are null.
        are_records: bool = False,  # A program wrote the rows, so none is blank or a comment.
    ) -> None:
        self.columns = {role: raw if are_tidy else _tidy(raw) for role, raw in columns.items()}
        self.names = dict(names)  # The log's own name for each role.
        self._separator = separator
        self._decimal_point = "," if separator == ";" else "."  # The likelier one.
        self.line_numbers, self.count = line_numbers, len(line_numbers)
        self.header, self.are_records = header, are_records
        self.block_sizes = [self.count]  # Several, if these are the rows of several logs.
        self._encoded: dict[str, tuple[pa.Array, pa.Array]] = {}  # Each column and its encoding.
        self.faults: list[Fault] = []
        self.is_blocked = np.zeros(self.count, np.bool_)  # By a firewall.
        self.marks = parsing.DecimalMarks()
        self.has_judged_marks = False  # What a dot or a comma means was decided from all the rows.
        self.written_us: Array | int = 0  # No row is later. Times without a year need it.
        self.assumed_years: set[int] = set()
        for role in [role for role in columns if role.endswith(SPARE)]:
            spare, main = self.columns.pop(role), role.removesuffix(SPARE)
            if spare.null_count < self.count:
                # An exporter fills the address of the other IP version with zeros.
                is_filler = pc.and_(pc.is_in(self.text(main), _NO_ADDRESS), spare.is_valid())
                self.rewrite(main, None, where=np.asarray(is_filler))
                self.fill(main, spare.cast(pa.string()))

    @property
    def layout(self) -> Hashable:
        """Rows with the same layout can be joined."""
        types = tuple((role, column.type) for role, column in self.columns.items())
        faults = tuple(fault[:-1] for fault in self.faults)
        return types, faults, *self.names.items(), *self.header, self._separator, self.are_records

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        one, numbers = parts[0], np.concatenate([part.line_numbers for part in parts])
        columns = {role: pa.concat_arrays([p.columns[role] for p in parts]) for role in one.columns}
        rows = Rows(columns, one.names, numbers, one.header, one._separator, True, one.are_records)
        rows.block_sizes = [part.count for part in parts]
        rows.written_us = np.repeat([part.written_us for part in parts], rows.block_sizes)
        for same in zip(*(part.faults for part in parts), strict=True):
            rows.faults.append(same[0]._replace(which=np.concatenate([f.which for f in same])))
        return rows

    def count_in_block(self, which: Mask) -> Array:
        """Give each row the number of these rows in its own log's block."""
        firsts = np.cumsum([0, *self.block_sizes[:-1]])
        return np.add.reduceat(which, firsts, dtype=int).repeat(self.block_sizes)

    def rewrite(self, role: str, text: pa.Array | str | None, where: Mask | None = None) -> None:
        if where is None or where.any():
            text = text if where is None else pc.if_else(where, text, self.text(role))
            self.columns[role] = _tidy(text)
            self.names.setdefault(role, role)

    def fill(self, role: str, text: pa.Array | str, where: Mask | None = None) -> None:
        """Use this text in the rows where the role is unset."""
        text = text if where is None else pc.if_else(where, text, None)
        self.rewrite(role, pc.coalesce(self.text(role), text))

    def substitute(self, role: str, pattern: str, replacement: str = "") -> None:
        if role in self.columns:
            self.rewrite(role, pc.replace_substring_regex(self.text(role), pattern, replacement))

    def only(self, role: str, which: Mask) -> str:
        """Add a copy of a column that is unset outside these rows, and return its role."""
        copy = f"{role} in part"
        self.columns[copy] = pc.if_else(which, self.columns[role], None)
        self.names[copy] = self.names[role]
        return copy

    def apart(self, role: str, which: Mask) -> "Rows":
        """Copy a column, unset outside these rows, to read it without reporting its faults."""
        columns = {one: self.columns[one] for one in {role, "date"}.intersection(self.columns)}
        columns |= {role: pc.if_else(which, columns[role], None)} if role in columns else {}
        rows = Rows(columns, self.names, self.line_numbers, are_tidy=True)
        rows.written_us = self.written_us
        return rows

    def skip(self, reason: str, which: Mask) -> None:
        self.faults.append(Fault(ROW_SKIPPED, reason, "", which))

    def lose(self, reason: str, which: Mask) -> None:
        self.faults.append(Fault(ROW_LOST, reason, "", which))

    def is_filled(self) -> Mask:
        if self.are_records or not all(column.null_count for column in self.columns.values()):
            return np.ones(self.count, np.bool_)
        return np.asarray(np.any([self.is_set(role) for role in self.columns], axis=0))

    def reject(self, role: str, which: Mask, cause: str = "unreadable") -> None:
        if which.any():
            reason = f"{cause} {self.names.get(role, role).strip()}"
            self.faults.append(Fault(CELL_UNREADABLE, reason, role, which))

    def is_text(self, role: str) -> bool:
        return role in self.columns and self.columns[role].type == pa.string()

    def is_set(self, role: str) -> Mask:
        if role not in self.columns:
            return np.zeros(self.count, np.bool_)
        column = self.columns[role]
        return np.asarray(column.is_valid()) if column.null_count else np.ones(self.count, np.bool_)

    def has_no_hosts(self) -> Mask:
        return ~self.is_set("src_ip") & ~self.is_set("dst_ip")

    def matches(self, role: str, pattern: str) -> Mask:
        """Select the rows whose value is set and begins with the pattern, in any letter case."""
        match = re.compile(pattern, re.IGNORECASE).match
        return self.mapped(role, lambda text: bool(text and match(text)))

    def ids(self, role: str) -> Array:
        """Return each value if it is a number, and otherwise its hash, in 32 bits. Unset is 0."""
        if (numbers := self.plain_numbers(role)) is not None:
            ids, rows = np.zeros(self.count, np.uint32), np.flatnonzero(np.isfinite(numbers))
            ids[rows] = numbers[rows] % 2**32
            return ids
        return self.mapped(role, _id).astype(np.uint32)

    def text(self, role: str) -> pa.Array:
        column = self.columns[role] if role in self.columns else pa.nulls(self.count)
        return column if self.is_text(role) else column.cast(pa.string())

    def mapped(self, role: str, function: Callable[[str], Any]) -> Array:
        """Map every row's value, calling the function once per distinct value. Unset is ""."""
        values, indices = self._distinct(role)
        return np.array([function(value) for value in values]).take(indices, axis=0)

    def mapped_text(self, role: str, function: Callable[[str], str]) -> pa.Array:
        return pa.array(self.mapped(role, function), pa.string())

    def categories(self, role: str, convert: Callable[[str], str]) -> Category:
        values, indices = self._distinct(role)
        # KDD Cup 1999 ends its labels with a full stop.
        return Category.of([convert(normalize("NFKC", v).rstrip(".")) for v in values], indices)

    def decimals(self, role: str) -> Array:
        """Parse numbers. Unset and negative values become NaN."""
        if (numbers := self.plain_numbers(role)) is not None:
            return self._checked(role, numbers)
        self.has_judged_marks = True
        values, indices = self._distinct(role)
        return self._checked(role, np.array(parsing.decimals(values), float).take(indices))

    def durations(self, role: str, may_be_whole: bool) -> tuple[Array, Array | int]:
        """Parse durations. Also return the mark of each one like 1.500, which may mean 1500."""
        numbers = self.plain_numbers(role)
        if numbers is not None and self._decimal_point == ".":
            return self._checked(role, numbers), 0
        unlikely = ".,".replace(self._decimal_point, "") if may_be_whole else ""
        self.has_judged_marks = True
        self.marks = parsing.DecimalMarks.of(self._distinct(role)[0], unlikely)
        numbers = self._checked(role, self.mapped(role, parsing.decimal))
        return numbers, self.mapped(role, parsing.doubtful_mark)

    def counts(self, role: str) -> Array:
        """Parse whole numbers. Unset and negative values become NaN."""
        return self._checked(role, self._whole_numbers(role, parsing.count))

    def ports(self, role: str, expected: Mask) -> Array:
        """Parse ports. The result is NO_PORT where the value is unset or no port is expected."""
        ports = np.where(expected, self._whole_numbers(role, parsing.port), np.nan)
        impossible = (ports < NO_PORT) | (ports > 0xFFFF)
        self.reject(role, impossible)
        return np.where(np.isnan(ports) | impossible, NO_PORT, ports).astype(np.int32)

    def addresses(self, role: str) -> tuple[Array, Array, Mask]:
        """Return the high 64 bits, the low 64 bits, and which rows hold an IP address."""
        text = self.text(role)
        ipv4 = parsing.parse_ipv4(text)
        high, low, is_address = np.zeros_like(ipv4), IPV4_PREFIX | ipv4, ipv4 != parsing.NOT_IPV4
        if len(rest := np.flatnonzero(~is_address)):
            values, rows = _values_and_indices(text.take(rest).dictionary_encode("encode"))
            packed = [pack_address(value) for value in values]
            found = halves(b"".join(address or bytes(16) for address in packed))
            high[rest], low[rest] = (half.take(rows) for half in found)
            is_address[rest] = np.array([address is not None for address in packed]).take(rows)
        return high, low, is_address

    def plain_numbers(self, role: str) -> Array | None:
        """Cast the column to floats, which is fast. Return None if any value needs parsing."""
        if role not in self.columns:
            return np.full(self.count, np.nan)
        try:
            self.columns[role][:_TRIED_ROWS].cast(pa.float64())  # Arrow is slow to fail on many.
            return np.asarray(self.columns[role].cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

    def _distinct(self, role: str) -> tuple[list[str], Array]:
        """Return the distinct values, with "" for unset, and each row's index into them."""
        if role not in self.columns:
            return [""], np.zeros(self.count, np.intp)
        if self._encoded.get(role, (None,))[0] is not self.columns[role]:
            self._encoded[role] = self.columns[role], self.text(role).dictionary_encode("encode")
        return _values_and_indices(self._encoded[role][1])

    def _whole_numbers(self, role: str, parse: Callable[[str], float]) -> Array:
        if not self.is_text(role):
            numbers = self.plain_numbers(role)
            return self.mapped(role, parse) if numbers is None else numbers
        numbers = parsing.parse_digits(column := self.columns[role])
        if len(rest := np.flatnonzero(numbers < 0)):
            padded = pc.ends_with(column, ".000")
            self.has_judged_marks |= bool(padded.true_count)
            if not padded.false_count and self._decimal_point == ".":
                parse = parsing.decimal  # Three decimal places throughout.
            values, rows = _values_and_indices(column.take(rest).dictionary_encode())
            numbers[rest] = np.array(list(map(parse, values))).take(rows)
        return numbers

    def _checked(self, role: str, numbers: Array) -> Array:
        if not ((numbers < 0) | (numbers >= 2.0**63)).any():
            return np.array(numbers)
        impossible = np.isinf(numbers) | (numbers >= 2.0**63)
        self.reject(role, impossible)
        # Some exporters write -1 for a value that they lack.
        return np.where(impossible | (numbers < 0), np.nan, numbers)


def named_groups(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return a column for each named group, with nulls where the pattern does not match."""
    found = pc.extract_regex(text, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _id(text: str) -> int:
    number = parsing.count(text)
    return int(number % 2**32) if np.isfinite(number) else zlib.crc32(text.encode())


def _values_and_indices(encoded: pa.Array) -> tuple[list[str], Array]:
    return encoded.dictionary.fill_null("").to_pylist(), np.asarray(encoded.indices)


def _tidy(column: pa.Array) -> pa.Array:
    if column.type != pa.string():
        return column
    trimmed = pc.utf8_trim(column, PADDING)
    is_unset = pc.is_in(trimmed, _UNSET)
    return pc.if_else(is_unset, None, trimmed) if is_unset.true_count else trimmed


def matches(text: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))
