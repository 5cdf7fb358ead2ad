"""Tell whether a ping's body holds new data, in compiled code.

Ping programs send one body again and again, but most put a timestamp at its start. Where the
capture has cut the body off, the ICMP checksum still shows its sum (RFC 1071).
"""

from nadscan.core.flow import SECOND_US, Array
from nadscan.core.protocols import ICMP_BYTES
from nadscan.engine.jit import Record, inlined
from nadscan.inputs.capture.octets import be16, be32
from nadscan.inputs.capture.records import NO_SEQUENCE

_ECHO_REQUESTS = (8, 128)
_CHECKSUM_AT, _IDENTIFIER_AT, _SEQUENCE_AT = 2, 4, 6
_SAMPLE_AT, _SAMPLE_BYTES = 32, 8  # Past the timestamp and any counters.
_MIN_TIMESTAMP_BYTES = 8
_MODULUS, _MAX_DELAY_US = 0xFFFF, 1000
_MAY_HOLD_TIME = 1 << 32  # This bit marks a digest that a timestamp would change.


@inlined
def body_digest(message: Array, stated_bytes: int) -> int:
    """Return a number that changes with the body, or NO_SEQUENCE."""
    if len(message) >= _SAMPLE_AT + _SAMPLE_BYTES:
        return (be32(message, _SAMPLE_AT) * 31 + be32(message, _SAMPLE_AT + 4)) & 0xFFFFFFFF
    is_short = stated_bytes < ICMP_BYTES + _MIN_TIMESTAMP_BYTES
    if len(message) < ICMP_BYTES or message[0] not in _ECHO_REQUESTS:
        return NO_SEQUENCE
    if not be16(message, _CHECKSUM_AT) or not (is_short or len(message) < stated_bytes):
        return NO_SEQUENCE
    header = be16(message, _CHECKSUM_AT) + be16(message, _IDENTIFIER_AT)
    return -(header + be16(message, _SEQUENCE_AT)) % _MODULUS | (0 if is_short else _MAY_HOLD_TIME)


@inlined
def _is_near(first: int, second: int, modulus: int) -> bool:
    return (first - second + _MAX_DELAY_US) % modulus <= 2 * _MAX_DELAY_US


@inlined
def _is_timestamp(change: int, before_us: int, now_us: int) -> bool:
    """Check whether the time that has passed explains a change in the body's sum."""
    elapsed_us = now_us - before_us
    seconds = now_us // SECOND_US - before_us // SECOND_US
    # A clock counts microseconds, milliseconds, or seconds and microseconds.
    for ticks in (elapsed_us, elapsed_us // 1000, elapsed_us - seconds * (SECOND_US - 1)):
        # Swapping the bytes of a sum multiplies it by 256.
        if _is_near(change, ticks, _MODULUS) or _is_near(change * 256, ticks, _MODULUS):
            return True
    # A capture is too coarse to check nanoseconds, but a monitor that sends them keeps a timer.
    return elapsed_us > SECOND_US // 2 and _is_near(elapsed_us, 0, SECOND_US)


@inlined
def count_new_body(packet: Record, sender: Record) -> None:
    digest = packet.sequence & 0xFFFFFFFF
    is_new = sender.has_sequence and sender.next_sequence != digest
    if is_new and packet.sequence & _MAY_HOLD_TIME:
        is_new = not _is_timestamp(digest - sender.next_sequence, sender.message_us, packet.time_us)
    if is_new and sender.new_bodies < 0xFFFF:
        sender.new_bodies += 1
    sender.next_sequence, sender.has_sequence, sender.message_us = digest, True, packet.time_us
