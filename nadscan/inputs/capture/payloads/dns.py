"""Read a DNS message's question, and the addresses that answer it (RFC 1035, 4.1)."""

from typing import Any

from nadscan.core import facts
from nadscan.core.flow import IPV4_PREFIX, Array
from nadscan.core.names import MAX_NAME
from nadscan.engine.jit import inlined
from nadscan.inputs.capture.octets import be32, be64, peek8, peek16, u8
from nadscan.inputs.capture.payloads.texts import MAX_TEXTS_PER_PACKET, add_text
from nadscan.inputs.names import sightings
from nadscan.inputs.names.sightings import ALIAS, ANSWER, DATA_QUESTION, QUESTION

_DATA_TYPES = tuple(sightings.DATA_TYPES.values())
_FLAGS_AT, _QUESTIONS_AT, _ANSWERS_AT, _HEADER_BYTES = 2, 4, 6, 12
_OPCODE, _REPLY_AND_CODE, _NXDOMAIN = 0x7800, 0x800F, 0x8003
_TYPE_A, _TYPE_CNAME, _TYPE_AAAA = 1, 5, 28
_MAX_LABEL, _POINTER_OFFSET = 63, 0x3FFF
_MAX_ALIASES = 3  # The texts of one packet have room for no more.
_RECORD_LENGTH_AT, _RECORD_BYTES = 8, 10
_DOT = ord(".")


@inlined
def read_dns(message: Array, out: Any, scratch: Array) -> int:
    if peek16(message, _QUESTIONS_AT) < 1 or peek16(message, _FLAGS_AT) & _OPCODE:
        return 0
    type_at = _after_name(message, _HEADER_BYTES)
    size = type_at - _HEADER_BYTES - 2
    if not 0 < size <= MAX_NAME or peek16(message, type_at) < 0:
        return 0
    length_at = _HEADER_BYTES + 1 + u8(message, _HEADER_BYTES)
    for at in range(_HEADER_BYTES + 1, type_at - 1):
        scratch[at - _HEADER_BYTES - 1] = _DOT if at == length_at else message[at]
        length_at += (1 + u8(message, at)) * (at == length_at)
    if length_at != type_at - 1:  # A compression pointer is invalid in the first name.
        return 0
    kind = DATA_QUESTION if peek16(message, type_at) in _DATA_TYPES else QUESTION
    add_text(out, kind, scratch[:size])
    _add_answers(message, type_at + 4, out, scratch, _MAX_ALIASES * (kind == QUESTION))
    return facts.NO_SUCH_NAME * (peek16(message, _FLAGS_AT) & _REPLY_AND_CODE == _NXDOMAIN)


@inlined
def _after_name(message: Array, at: int) -> int:
    while 0 < peek8(message, at) <= _MAX_LABEL:
        at += 1 + u8(message, at)
    return at + (1 if peek8(message, at) == 0 else 2)  # Otherwise it ends in a pointer.


@inlined
def _expand_name(message: Array, at: int, scratch: Array) -> int:
    """Copy a compressed name (RFC 1035, 4.1.4) and return its size, or 0 if it is invalid."""
    size = 0
    for _ in range(MAX_NAME):  # Pointers may form a loop.
        length = peek8(message, at)
        if length > _MAX_LABEL:
            at = peek16(message, at) & _POINTER_OFFSET
        elif length > 0 and at + length < len(message) and size + length <= MAX_NAME:
            for offset in range(length):
                scratch[size + offset] = message[at + 1 + offset]
            scratch[size + length] = _DOT
            at, size = at + length + 1, size + length + 1
        else:
            return max(size - 1, 0) if length == 0 else 0
    return 0


@inlined
def _add_answers(message: Array, at: int, out: Any, scratch: Array, aliases_left: int) -> None:
    """Add the addresses under the question's name, and the aliases that lead to them."""
    rows, _, cursor = out
    question = rows[cursor.count - 1]
    for _ in range(min(peek16(message, _ANSWERS_AT), MAX_TEXTS_PER_PACKET - 1)):
        at = _after_name(message, at)
        kind, size = peek16(message, at), peek16(message, at + _RECORD_LENGTH_AT)
        at += _RECORD_BYTES
        if size < 0 or at + size > len(message):
            break
        if (kind == _TYPE_A and size == 4) or (kind == _TYPE_AAAA and size == 16):
            row = rows[cursor.count]
            row.packet, row.kind, row.hash = question.packet, ANSWER, question.hash
            row.first, row.end = question.first, question.end
            row.high = be64(message, at) if size == 16 else 0
            row.low = be64(message, at + 8) if size == 16 else IPV4_PREFIX | be32(message, at)
            cursor.count += 1
        elif kind == _TYPE_CNAME and aliases_left:
            add_text(out, ALIAS, scratch[: _expand_name(message, at, scratch)])
            aliases_left -= 1
        at += size
