"""Find names in packets, in compiled code: DNS questions and answers, TLS SNI and HTTP Host.

Payloads are an attacker's bytes. Every read is checked against the end of the payload, and every
loop moves forward.
"""

import numpy as np

from nadscan.core.flow import IPV4_PREFIX, KEY_COLUMNS, Array, blank_flows
from nadscan.core.hashes import combine_hashes
from nadscan.core.names import MAX_NAME
from nadscan.core.ports import DNS_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.engine.jit import inlined, kernel
from nadscan.inputs.capture.octets import be32, be64, peek8, peek16, u8
from nadscan.inputs.capture.records import FIRST
from nadscan.inputs.names import sightings
from nadscan.inputs.names.sightings import ANSWER, DATA_QUESTION, QUESTION, SERVER_NAME, Sightings

_FOUND = np.dtype([(name, "i8") for name in ("packet", "kind", "text", "high", "low")])
_MIN_BYTES, _MAX_ANSWERS = 17, 16
_DATA_TYPES = tuple(sightings.DATA_TYPES.values())

# RFC 1035, 4.1
_DNS_FLAGS_AT, _DNS_QUESTIONS_AT, _DNS_ANSWERS_AT, _DNS_HEADER_BYTES = 2, 4, 6, 12
_DNS_OPCODE, _MAX_LABEL, _TYPE_A, _TYPE_AAAA = 0x78, 63, 1, 28
_RECORD_LENGTH_AT, _RECORD_BYTES = 8, 10
# RFC 8446, 4.1.2; RFC 6066, 3
_TLS_HANDSHAKE, _TLS_MAJOR, _CLIENT_HELLO, _HELLO_TYPE_AT, _SESSION_ID_AT = 0x16, 3, 1, 5, 43
_SERVER_NAME_EXTENSION, _NAME_LENGTH_AT = 0, 7
_METHODS = tuple(int.from_bytes(m) for m in (b"GET ", b"POST", b"HEAD", b"PUT ", b"CONN", b"OPTI"))
_HOST, _LOWER_CASE = int.from_bytes(b"host"), 0x20202020
_DOT, _COLON, _LINE_FEED, _RETURN = b".:\n\r"


def sightings_in(data: Array, packets: Array) -> Sightings | None:
    """`data` holds the packets' payloads."""
    found = np.empty(len(packets) * (1 + _MAX_ANSWERS), _FOUND)
    texts, sizes = np.empty((len(packets), MAX_NAME), np.uint8), np.empty(len(packets), np.int64)
    count, text_count = _find_names(data, packets, found, texts, sizes)
    if not count:
        return None
    found, carriers = found[:count], blank_flows(count)
    own = packets.take(found["packet"])
    for column in KEY_COLUMNS:
        carriers[column] = own[column]
    carriers["start_us"] = own["time_us"]
    width = max(sizes[:text_count].max(), 1)
    padded = texts[:text_count, :width] * (np.arange(width) < sizes[:text_count, None])
    distinct, indices = np.unique(padded.view(f"S{width}").ravel(), return_inverse=True)
    names = [name.decode("latin-1") for name in distinct.tolist()]
    answers = combine_hashes(found["high"], found["low"])
    return Sightings.of(carriers, found["kind"], names, indices[found["text"]], answers)


@inlined
def _copy(payload: Array, first: int, size: int, text: Array, at: int) -> int:
    """Copy bytes to `text` and return its new size, or -1 if they are cut off or too many."""
    if size < 0 or first + size > len(payload) or at + size > len(text):
        return -1
    for offset in range(size):
        text[at + offset] = payload[first + offset]
    return at + size


@inlined
def _question(message: Array, text: Array) -> tuple[int, int]:
    """Return the size of the first question's name, or -1, and the offset of its type."""
    if peek16(message, _DNS_QUESTIONS_AT) < 1 or peek8(message, _DNS_FLAGS_AT) & _DNS_OPCODE:
        return -1, 0
    at, size = _DNS_HEADER_BYTES, 0
    while 0 < peek8(message, at) <= _MAX_LABEL and 0 <= size < len(text):
        if size:
            text[size], size = _DOT, size + 1
        size = _copy(message, at + 1, u8(message, at), text, size)
        at += 1 + u8(message, at)
    return (size if peek8(message, at) == 0 and peek16(message, at + 1) >= 0 else -1), at + 1


@inlined
def _after_name(message: Array, at: int) -> int:
    while 0 < peek8(message, at) <= _MAX_LABEL:
        at += 1 + u8(message, at)
    return at + (1 if peek8(message, at) == 0 else 2)  # Otherwise it ends in a pointer.


@inlined
def _add_answers(message: Array, at: int, found: Array, count: int) -> int:
    """Add the addresses under the question's name, whatever aliases lead to them."""
    for _ in range(min(peek16(message, _DNS_ANSWERS_AT), _MAX_ANSWERS)):
        at = _after_name(message, at)
        kind, size = peek16(message, at), peek16(message, at + _RECORD_LENGTH_AT)
        at += _RECORD_BYTES
        if size < 0 or at + size > len(message):
            break
        if (kind == _TYPE_A and size == 4) or (kind == _TYPE_AAAA and size == 16):
            row = found[count]
            row.packet, row.text, row.kind = found[count - 1].packet, found[count - 1].text, ANSWER
            row.high = be64(message, at) if size == 16 else 0
            row.low = be64(message, at + 8) if size == 16 else IPV4_PREFIX | be32(message, at)
            count += 1
        at += size
    return count


@inlined
def _server_name(payload: Array, text: Array) -> int:
    """Past the end, a length reads as -1, which still moves on."""
    at = _SESSION_ID_AT + 1 + peek8(payload, _SESSION_ID_AT)
    at += 2 + peek16(payload, at)  # The cipher suites,
    at += 1 + peek8(payload, at) + 2  # the compression methods, and the length of the extensions.
    while at + 4 <= len(payload):
        if peek16(payload, at) == _SERVER_NAME_EXTENSION:
            size_at = at + _NAME_LENGTH_AT
            return _copy(payload, size_at + 2, peek16(payload, size_at), text, 0)
        at += 4 + peek16(payload, at + 2)
    return -1


@inlined
def _http_host(payload: Array, text: Array) -> int:
    for at in range(len(payload) - 6):
        if payload[at] != _LINE_FEED:
            continue
        if payload[at + 1] == _RETURN or payload[at + 1] == _LINE_FEED:  # The headers end here.
            break
        if be32(payload, at + 1) | _LOWER_CASE == _HOST and payload[at + 5] == _COLON:
            first = last = at + 6
            while peek8(payload, last) not in (-1, _RETURN, _LINE_FEED):
                last += 1
            return _copy(payload, first, last - first, text, 0) if last < len(payload) else -1
    return -1


@kernel
def _find_names(
    data: Array, packets: Array, found: Array, texts: Array, sizes: Array
) -> tuple[int, int]:
    """Fill `found`, and a row of `texts` and `sizes` for each name. Return both counts."""
    count = text_count = 0
    for index in range(len(packets)):
        packet = packets[index]
        is_tcp = packet.protocol == TCP
        if packet.part > FIRST or packet.payload_end - packet.payload_at < _MIN_BYTES:
            continue
        first = data[packet.payload_at]
        is_dns = DNS_PORT in (packet.src_port, packet.dst_port)
        is_dns &= is_tcp or packet.protocol == UDP
        is_greeting = first == _TLS_HANDSHAKE or be32(data, packet.payload_at) in _METHODS
        if not (is_dns or (is_tcp and is_greeting)):
            continue
        payload, text = data[packet.payload_at : packet.payload_end], texts[text_count]
        size, kind, type_at = -1, SERVER_NAME, 0
        if is_dns:
            payload = payload[2 if is_tcp else 0 :]  # Over TCP, the message's length comes first.
            size, type_at = _question(payload, text)
            kind = DATA_QUESTION if peek16(payload, type_at) in _DATA_TYPES else QUESTION
        elif first != _TLS_HANDSHAKE:
            size = _http_host(payload, text)
        elif payload[1] == _TLS_MAJOR and payload[_HELLO_TYPE_AT] == _CLIENT_HELLO:
            size = _server_name(payload, text)
        if size > 0:
            row, sizes[text_count] = found[count], size
            row.packet, row.kind, row.text, row.high, row.low = index, kind, text_count, 0, 0
            count, text_count = count + 1, text_count + 1
            if is_dns:
                count = _add_answers(payload, type_at + 4, found, count)
    return count, text_count
