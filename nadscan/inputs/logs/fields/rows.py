"""A block of a log's rows, as columns named by their role, and the values in them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.addresses import halves, pack_address
from nadscan.core.flow import IPV4_PREFIX, NO_PORT, Array, Mask
from nadscan.core.table import Category
from nadscan.inputs.logs.fields import number_parsing
from nadscan.inputs.logs.fields.number_parsing import NOT_IPV4, parse_ipv4

SPARE = " spare"
UNSET = ("", "-", "(empty)", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")
PADDING = " \t\u00a0\u202f\ufeff"

_NO_ADDRESS, _UNSET = pa.array(["0.0.0.0", "::"]), pa.array(UNSET)


class Rows:
    """Reads values by role. A role that the log lacks reads as unset in every row."""

    def __init__(
        self,
        columns: Mapping[str, pa.Array],
        names: Mapping[str, str],
        places: Array,
        header: Sequence[str] = (),
        are_records: bool = False,  # Written by a program: none is blank, or a remark.
        separator: str = ",",
        are_tidy: bool = False,  # No value is padded, and those that are unset are null.
    ) -> None:
        self.columns = {role: one if are_tidy else _tidied(one) for role, one in columns.items()}
        self.names = dict(names)  # The log's own name for each role.
        self._decimal_mark = "," if separator == ";" else "."  # The likelier one.
        self.line_numbers = places  # Each row's line.
        self.header, self.are_records, self.count = header, are_records, len(places)
        self._encoded: dict[str, tuple[pa.Array, pa.Array]] = {}  # With the column that it was.
        # Values that are there but of no use: the role, the rows, and the reason to give.
        self.unreadable: list[tuple[str, Mask, str]] = []
        # Whole rows, with the reason: those that hold no flow, and those that may have.
        self.aside: list[tuple[str, Mask]] = []
        self.lost: list[tuple[str, Mask]] = []
        for role in [role for role in columns if role.endswith(SPARE)]:
            spare, main = self.columns.pop(role), role.removesuffix(SPARE)
            if spare.null_count < self.count:
                # An exporter fills the address of the other IP version with zeros.
                is_zero = pc.is_in(self.text(main), _NO_ADDRESS)
                self.rewrite(
                    main, pc.if_else(pc.and_(is_zero, spare.is_valid()), None, self.text(main))
                )
                self.fill(main, spare.cast(pa.string()))

    def rewrite(self, role: str, text: pa.Array) -> None:
        self.columns[role] = _tidied(text)
        self.names.setdefault(role, role)

    def fill(self, role: str, text: pa.Array) -> None:
        """Where the role is unset."""
        self.rewrite(role, pc.coalesce(self.text(role), text))

    def set_aside(self, reason: str, which: Mask) -> None:
        self.aside.append((reason, which))

    def lose(self, reason: str, which: Mask) -> None:
        self.lost.append((reason, which))

    def is_lost(self) -> Mask:
        return np.asarray(
            np.any([np.zeros(self.count, np.bool_), *(rows for _, rows in self.lost)], axis=0)
        )

    def is_filled(self) -> Mask:
        if self.are_records or not all(column.null_count for column in self.columns.values()):
            return np.ones(self.count, np.bool_)
        return np.asarray(np.any([self.is_set(role) for role in self.columns], axis=0))

    def reject(self, role: str, which: Mask, cause: str = "unreadable") -> None:
        if which.any():
            self.unreadable.append((role, which, f"{cause} {self.names.get(role, role).strip()}"))

    def is_text(self, role: str) -> bool:
        return role in self.columns and self.columns[role].type == pa.string()

    def is_set(self, role: str) -> Mask:
        if role not in self.columns:
            return np.zeros(self.count, np.bool_)
        column = self.columns[role]
        return np.asarray(column.is_valid()) if column.null_count else np.ones(self.count, np.bool_)

    def text(self, role: str) -> pa.Array:
        return self.columns.get(role, pa.nulls(self.count)).cast(pa.string())

    def mapped(self, role: str, function: Callable[[str], Any]) -> Array:
        """The function's answer for every row, asked once per distinct value. Unset is ""."""
        values, places = self._distinct(role)
        return np.array([function(value) for value in values]).take(places, axis=0)

    def words(self, role: str, spell: Callable[[str], str]) -> Category:
        values, places = self._distinct(role)
        # KDD Cup 1999 ends its labels with a full stop.
        return Category.of([spell(normalize("NFKC", one).rstrip(".")) for one in values], places)

    def decimals(self, role: str, may_be_whole: bool = False) -> Array:
        """Numbers that are not negative, with NaN where unset."""
        numbers = self.plain_numbers(role)
        if numbers is not None and not (may_be_whole and self._decimal_mark == ","):
            return self._checked(role, numbers)
        values, places = self._distinct(role)
        parsed = number_parsing.decimals(values, self._decimal_mark if may_be_whole else None)
        return self._checked(role, np.array(parsed, float).take(places))

    def counts(self, role: str) -> Array:
        """As `decimals`, for whole numbers."""
        return self._checked(role, self._whole_numbers(role, number_parsing.count))

    def ports(self, role: str, expected: Mask) -> Array:
        """NO_PORT where unset, and wherever none is expected."""
        ports = np.where(expected, self._whole_numbers(role, number_parsing.port), np.nan)
        impossible = (ports < NO_PORT) | (ports > 0xFFFF)
        self.reject(role, impossible)
        return np.where(np.isnan(ports) | impossible, NO_PORT, ports).astype(np.int32)

    def addresses(self, role: str) -> tuple[Array, Array, Mask]:
        """The high halves, the low halves, and which rows hold an IP address at all."""
        text = self.text(role)
        quads = parse_ipv4(text)
        high, low, is_address = np.zeros_like(quads), IPV4_PREFIX | quads, quads != NOT_IPV4
        if len(rest := np.flatnonzero(~is_address)):
            values, rows = _values_of(text.take(rest).dictionary_encode("encode"))
            packed = [pack_address(value) for value in values]
            found = halves(b"".join(address or bytes(16) for address in packed))
            high[rest], low[rest] = (half.take(rows) for half in found)
            is_address[rest] = np.array([address is not None for address in packed]).take(rows)
        return high, low, is_address

    def plain_numbers(self, role: str) -> Array | None:
        """The quick way, for a column in which every value is written as a program would."""
        if role not in self.columns:
            return np.full(self.count, np.nan)
        try:
            return np.asarray(self.columns[role].cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

    def _distinct(self, role: str) -> tuple[list[str], Array]:
        """Each value once, with "" for unset, and each row's place among them."""
        if role not in self.columns:
            return [""], np.zeros(self.count, np.intp)
        if self._encoded.get(role, (None,))[0] is not self.columns[role]:
            self._encoded[role] = self.columns[role], self.text(role).dictionary_encode("encode")
        return _values_of(self._encoded[role][1])

    def _whole_numbers(self, role: str, parse: Callable[[str], float]) -> Array:
        numbers, column = self.plain_numbers(role), self.columns.get(role, pa.nulls(0))
        if not self.is_text(role) and numbers is not None:
            return numbers
        padded = pc.ends_with(column, ".000")
        if padded.true_count and not padded.false_count and self._decimal_mark == ".":
            return self.mapped(role, number_parsing.decimal)  # Three decimal places throughout.
        if numbers is None or padded.true_count or np.any(numbers > np.floor(numbers)):
            return self.mapped(role, parse)
        return numbers

    def _checked(self, role: str, numbers: Array) -> Array:
        impossible = np.isinf(numbers) | (numbers >= 2.0**63)
        self.reject(role, impossible)
        # Some exporters write -1 for a value that they lack.
        return np.where(impossible | (numbers < 0), np.nan, numbers)


def _values_of(encoded: pa.Array) -> tuple[list[str], Array]:
    return encoded.dictionary.fill_null("").to_pylist(), np.asarray(encoded.indices)


def _tidied(column: pa.Array) -> pa.Array:
    if column.type != pa.string():
        return column
    trimmed = pc.utf8_trim(column, PADDING)
    return pc.if_else(pc.is_in(trimmed, _UNSET), None, trimmed)


def matches(text: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def has_letter(text: pa.Array) -> Mask:
    """Much faster than a pattern. Only a value with a letter in it can be in lower case."""
    return np.asarray(pc.ascii_is_lower(pc.ascii_lower(text)).fill_null(False))
