"""Read a ClientHello's server name (RFC 8446, 4.1.2; RFC 6066, 3), and who signed a certificate."""

from typing import Any

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import Array
from nadscan.engine.jit import Record, inlined, kernel, scramble
from nadscan.inputs.capture.octets import peek8, peek16
from nadscan.inputs.capture.payloads.texts import MAX_TEXT_BYTES, SUBJECT, add_text
from nadscan.inputs.names.sightings import SERVER_NAME

MAX_HELLO_BYTES = 4096
# The first part of a ClientHello, until the segment with the next sequence number comes.
WAITING = np.dtype([("key", "i8"), ("size", "i8"), ("data", "u1", MAX_HELLO_BYTES)])
MAX_WAITING = 1024  # A power of two. If two hash to the same slot, the newer one stays.
ABSENT, CUT_OFF = -1, -2

_HANDSHAKE, _RECORD_BYTES, _HEADER_BYTES = 0x16, 5, 4
_CLIENT_HELLO, _SERVER_HELLO, _CERTIFICATE = 1, 2, 11
_SESSION_ID_AT, _SERVER_NAME_EXTENSION, _NAME_LENGTH_AT = 38, 0, 7
_FIRST_CERTIFICATE_AT, _SEQUENCE_TAG, _VERSION_TAG = 10, 0x30, 0xA0


@inlined
def read_tls(payload: Array, packet: Record, waiting: Array, out: Any) -> int:
    if payload[0] != _HANDSHAKE:
        return 0
    if peek8(payload, _RECORD_BYTES) == _CLIENT_HELLO:
        return _read_hello(payload[_RECORD_BYTES:], packet, waiting, out)
    at = _RECORD_BYTES
    if peek8(payload, at) == _SERVER_HELLO:
        at += _HEADER_BYTES + max(peek16(payload, at + 2), 0)
        at += _RECORD_BYTES * (peek8(payload, at) == _HANDSHAKE)
    return _read_certificate(payload[at:], out) if peek8(payload, at) == _CERTIFICATE else 0


@inlined
def continues_hello(packet: Record, waiting: Array) -> bool:
    key = _key(packet, 0)
    return bool(waiting[key & MAX_WAITING - 1].key == key)


@inlined
def continue_hello(payload: Array, packet: Record, waiting: Array, out: Any) -> int:
    first = waiting[_key(packet, 0) & MAX_WAITING - 1]
    first.key = 0
    _append(first, payload)
    return _read_hello(first.data[: first.size], packet, waiting, out)


@inlined
def _key(packet: Record, offset: int) -> int:
    hosts = scramble(scramble(packet.src_low) ^ packet.dst_low) + packet.src_port
    return scramble(scramble(hosts) + ((packet.sequence + offset) & 0xFFFFFFFF))


@inlined
def _append(slot: Record, part: Array) -> None:
    for at in range(min(len(part), MAX_HELLO_BYTES - slot.size)):
        slot.data[slot.size] = part[at]
        slot.size += 1


@inlined
def _read_hello(hello: Array, packet: Record, waiting: Array, out: Any) -> int:
    first, end = _server_name(hello)
    is_whole = packet.payload_end - packet.payload_at == packet.payload_bytes
    if first >= 0:
        add_text(out, SERVER_NAME, hello[first:end])
    elif first == CUT_OFF and is_whole and len(hello) < MAX_HELLO_BYTES:
        key = _key(packet, packet.payload_bytes)
        slot = waiting[key & MAX_WAITING - 1]
        slot.key, slot.size = key, 0
        _append(slot, hello)
    return facts.NO_SERVER_NAME * (first == ABSENT)


@inlined
def _server_name(hello: Array) -> tuple[int, int]:
    """Return where the name lies. Past the end, a length reads as -1, which still moves on."""
    at = _SESSION_ID_AT + 1 + peek8(hello, _SESSION_ID_AT)
    at += 2 + peek16(hello, at)  # The cipher suites,
    at += 1 + peek8(hello, at) + 2  # the compression methods, and the length of the extensions.
    end = _HEADER_BYTES + peek16(hello, 2)
    while at + 4 <= min(len(hello), end):
        if peek16(hello, at) == _SERVER_NAME_EXTENSION:
            first, size = at + _NAME_LENGTH_AT + 2, peek16(hello, at + _NAME_LENGTH_AT)
            return (first if 0 <= size <= len(hello) - first else CUT_OFF), first + size
        at += 4 + peek16(hello, at + 2)
    is_read = len(hello) > _SESSION_ID_AT and (end <= len(hello) or at == end)
    return ABSENT if is_read else CUT_OFF, 0


@kernel
def server_name(hello: Array) -> tuple[int, int]:
    return _server_name(hello)


@inlined
def _element(data: Array, at: int) -> tuple[int, int]:
    """Return where the content of a DER element begins and ends (X.690, 8.1.3)."""
    size = peek8(data, at + 1)
    if size == 0x81 or size == 0x82:
        first = at + 2 + size - 0x80
        return first, first + max(peek8(data, at + 2) if size == 0x81 else peek16(data, at + 2), 0)
    return at + 2, at + 2 + (size if 0 <= size < 0x80 else len(data))


@inlined
def _read_certificate(message: Array, out: Any) -> int:
    """Compare the issuer and the subject, which come early in a certificate (RFC 5280, 4.1)."""
    at = _element(message, _element(message, _FIRST_CERTIFICATE_AT)[0])[0]
    for _ in range(2 + (peek8(message, at) == _VERSION_TAG)):  # And the serial and the algorithm.
        at = _element(message, at)[1]
    issuer_first, issuer_end = _element(message, at)
    subject_at = _element(message, issuer_end)[1]  # The period of validity is between them.
    first, end = _element(message, subject_at)
    if end > len(message) or not message[at] == message[subject_at] == _SEQUENCE_TAG:
        return 0
    is_same = end - first == issuer_end - issuer_first
    for offset in range((end - first) * is_same):
        is_same &= message[first + offset] == message[issuer_first + offset]
    if is_same:
        add_text(out, SUBJECT, message[first:end][:MAX_TEXT_BYTES])
    return facts.SELF_SIGNED if is_same else facts.CA_SIGNED
