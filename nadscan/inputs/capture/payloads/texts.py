"""Collect the texts that compiled code finds in a batch of packets."""

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import Record, inlined, scramble
from nadscan.inputs.capture.octets import u8

# The kinds of text, numbered after a sighting's. The last two only mark a packet for Python.
USER_AGENT, EXTENSION, CONTENT_TYPE, SUBJECT, SHARE, WRITTEN_FILE, QUIC_INITIAL, DHCP = range(8, 16)
MAX_TEXT_BYTES, MAX_TEXTS_PER_PACKET = 255, 17
MAX_BYTES_PER_PACKET = 4 * MAX_TEXT_BYTES  # An HTTP request has the most.

# For an answer, `high` and `low` are its address.
TEXT = np.dtype(
    [(name, "i8") for name in ("packet", "kind", "first", "end", "hash", "high", "low")]
)
CURSOR = np.dtype([(name, "i8") for name in ("packet", "count", "used_bytes")])


def needle(text: bytes) -> Array:
    return np.frombuffer(text, np.uint8)


@inlined
def add_text(out: tuple[Array, Array, Record], kind: int, text: Array) -> None:
    """`out` has the rows of texts, their bytes and the cursor. UTF-16's zero bytes are left out."""
    rows, characters, cursor = out
    if len(text) > MAX_TEXT_BYTES:
        return
    row, digest = rows[cursor.count], kind
    row.packet, row.kind, row.first = cursor.packet, kind, cursor.used_bytes
    for at in range(len(text)):
        if text[at] or kind < SHARE:
            characters[cursor.used_bytes] = text[at]
            cursor.used_bytes += 1
            digest = scramble(digest) + u8(text, at)
    row.end, row.hash, row.high, row.low = cursor.used_bytes, digest, 0, 0
    cursor.count += 1


@inlined
def is_at(payload: Array, at: int, text: Array) -> bool:
    """Compare with a text in lower case, whatever the payload's case."""
    if at + len(text) > len(payload):
        return False
    for offset in range(len(text)):  # noqa: SIM110
        if payload[at + offset] | 0x20 != text[offset] | 0x20:
            return False
    return True


@inlined
def contains(payload: Array, text: Array) -> bool:
    for at in range(len(payload) - len(text) + 1):  # noqa: SIM110
        if is_at(payload, at, text):
            return True
    return False
