"""Parse numbers, ports and IPv4 addresses from text. An unreadable number is minus infinity."""

import math
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined, kernel

NOT_IPV4 = -1

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,' \u00a0\u202f\u2019])\d{3}(\1\d{3})*")
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUP_SEPARATORS = re.compile(r"[' \u00a0\u202f\u2019]")
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")
_UNREADABLE = -math.inf
_DOT, _ZERO = ord("."), ord("0")
_MAX_DIGITS = 18  # More could overflow 64 bits.


def decimal(text: str) -> float:
    """Parse a number with a decimal point or comma, or a duration such as 0:01:30."""
    if clock := _CLOCK.fullmatch(text):
        return float(clock[1]) * 3600 + float(clock[2]) * 60 + decimal(clock[3])
    text = _GROUP_SEPARATORS.sub("", text)
    # The last separator is the decimal one, unless it repeats. The other kind groups thousands.
    last, other = (",", ".") if text.rfind(",") > text.rfind(".") else (".", ",")
    text = text.replace(other, "").replace(last, "." if text.count(last) == 1 else "")
    try:
        return float(text or "nan")
    except ValueError:
        return _UNREADABLE


def count(text: str) -> float:
    """Parse a whole number, in which "1,234" and "1.234" can only be thousands."""
    if grouped := _GROUPED_DIGITS.fullmatch(text):
        return float(text.replace(grouped["mark"], ""))
    return decimal(text)


def port(text: str) -> float:
    """Parse a port given in decimal, in hexadecimal, or as a service name that the system knows."""
    try:
        if text.lower().startswith("0x"):
            return float(int(text, 16))
        return float(socket.getservbyname(text.lower())) if text[:1].isalpha() else count(text)
    except (ValueError, OverflowError, OSError):
        return _UNREADABLE


@dataclass(frozen=True)
class DecimalMarks:
    """Evidence of whether the mark in a number such as 1.234 is a decimal one."""

    seen: frozenset[str] = frozenset()  # The marks in numbers such as 1.5, which are decimal.
    unlikely: frozenset[str] = frozenset()  # If none is seen, these separate thousands.

    @classmethod
    def of(cls, texts: Sequence[str], unlikely: str) -> "DecimalMarks":
        sure = "".join(text for text in texts if not _GROUPED_DIGITS.fullmatch(text))
        return cls(frozenset(mark for mark in ".," if mark in sure), frozenset(unlikely))

    def __or__(self, other: "DecimalMarks") -> "DecimalMarks":
        return DecimalMarks(self.seen | other.seen, self.unlikely | other.unlikely)

    def of_thousands(self, others: "DecimalMarks") -> frozenset[str]:
        """Return the marks that separate thousands. Other logs count if this one shows nothing."""
        seen = self.seen or others.seen
        return frozenset(".,") - seen if seen else self.unlikely


def decimals(texts: Sequence[str]) -> list[float]:
    """Parse a column's numbers, which together show which marks separate thousands."""
    thousands = DecimalMarks.of(texts, "").of_thousands(DecimalMarks())
    return [(count if set(text) & thousands else decimal)(text) for text in texts]


def doubtful_mark(text: str) -> int:
    """Return the code of the mark in a number such as 1.234, or else zero."""
    return ord(text[-4]) if _DOUBTFUL.fullmatch(text) else 0


def characters_and_bounds(text: pa.Array) -> tuple[Array, Array]:
    """View a column's bytes, and the offsets at which its strings begin and end."""
    _, offsets, characters = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    arrays = np.frombuffer(characters or b"", np.uint8), bounds
    for array in arrays:  # Numba would otherwise compile a kernel for each kind of buffer.
        array.flags.writeable = False
    return arrays


def parse_digits(text: pa.Array) -> Array:
    """Read the values that are plain digits. Null is NaN. Arrow's cast takes four times as long."""
    numbers = np.empty(len(text))
    _parse_digits(*characters_and_bounds(text), numbers)
    if text.null_count:
        numbers[np.asarray(text.is_null())] = np.nan
    return numbers


@kernel
def _parse_digits(characters: Array, bounds: Array, numbers: Array) -> None:
    for row in range(len(numbers)):
        digits, number = characters[bounds[row] : bounds[row + 1]], 0
        is_plain = 0 < len(digits) <= _MAX_DIGITS
        for character in digits:
            is_plain &= _ZERO <= character <= _ZERO + 9
            number = 10 * number + character - _ZERO
        numbers[row] = number if is_plain else _UNREADABLE


def may_have_letters(text: pa.Array) -> bool:
    return bool(characters_and_bounds(text)[0].max(initial=0) >= ord("A"))


def parse_ipv4(text: pa.Array) -> Array:
    """Return each address as an integer, or NOT_IPV4 if `inet_pton` would reject it as IPv4."""
    numbers = np.empty(len(text), np.int64)
    _parse_addresses(*characters_and_bounds(text), numbers)
    if text.null_count:
        numbers[np.asarray(text.is_null())] = NOT_IPV4
    return numbers


@inlined
def _parse_address(characters: Array, first: int, end: int) -> int:
    number = octet = digits = dots = 0
    for at in range(first, end):
        character = np.int64(characters[at])
        if character == _DOT and digits:
            number, octet, digits, dots = number << 8 | octet, 0, 0, dots + 1
            continue
        has_leading_zero = digits and not octet
        octet, digits = 10 * octet + int(character) - _ZERO, digits + 1
        if not _ZERO <= character <= _ZERO + 9 or has_leading_zero or octet > 0xFF:
            return NOT_IPV4
    return number << 8 | octet if dots == 3 and digits else NOT_IPV4


@kernel
def _parse_addresses(characters: Array, bounds: Array, numbers: Array) -> None:
    for row in range(len(numbers)):
        numbers[row] = _parse_address(characters, bounds[row], bounds[row + 1])
