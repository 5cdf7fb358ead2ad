"""Read the head of an HTTP request or reply (RFC 9112), as far as one packet holds it."""

from typing import Any

from nadscan.core import facts
from nadscan.core.flow import Array
from nadscan.engine.jit import inlined
from nadscan.inputs.capture.octets import peek8
from nadscan.inputs.capture.payloads.openings import prefix_facts
from nadscan.inputs.capture.payloads.texts import (
    CONTENT_TYPE,
    EXTENSION,
    MAX_TEXT_BYTES,
    USER_AGENT,
    add_text,
    is_at,
    needle,
)
from nadscan.inputs.names.sightings import SERVER_NAME

_HOST, _AGENT, _TYPE = needle(b"host:"), needle(b"user-agent:"), needle(b"content-type:")
_REFERRER, _LANGUAGE = needle(b"referer:"), needle(b"accept-language:")
_REPLY, _NOT_FOUND, _STATUS_AT = needle(b"http/"), needle(b"404"), 9
_REDIRECT, _SUBSCRIPTION = needle(b"3"), needle(b"post /wsman/subscription")
_RTSP_OPTIONS, _SIP_OPTIONS = needle(b"options rtsp"), needle(b"options sip")
_WHOLE_URL, _TARGETS_AT = needle(b" http://"), (len("GET"), len("POST"))
_OLD_VERSION = needle(b"/1.0\r\n")
_LINE_FEED, _RETURN, _SPACE, _QUERY, _DOT, _SLASH = b"\n\r ?./"
_MAX_HEAD_BYTES, _MAX_EXTENSION_BYTES = 8192, 4
_SEEN_HOST, _SEEN_TYPE = 1, 2


@inlined
def is_other_options(request: Array) -> bool:
    """RTSP and SIP have a method OPTIONS too."""
    return is_at(request, 0, _RTSP_OPTIONS) or is_at(request, 0, _SIP_OPTIONS)


@inlined
def read_http(payload: Array, out: Any) -> int:
    head, is_reply = payload[:_MAX_HEAD_BYTES], is_at(payload, 0, _REPLY)
    if not is_reply:
        _add_extension(head, out)
    at, seen = _line_end(head, 0) + 1, 0
    is_old = is_at(head, max(at - len(_OLD_VERSION), 0), _OLD_VERSION)
    end = _line_end(head, at)
    while at + 1 < end < len(head):
        seen |= _read_header(head[at : end - (head[end - 1] == _RETURN)], seen, is_reply, out)
        at = end + 1
        end = _line_end(head, at)
    if is_reply:
        program = prefix_facts(head[end + 1 :]) & facts.PROGRAM
        redirect = facts.REDIRECT * is_at(head, _STATUS_AT, _REDIRECT)
        return program | redirect | facts.NOT_FOUND * is_at(head, _STATUS_AT, _NOT_FOUND)
    # A header counts as missing only if the whole head is in this packet.
    lacking = ~seen & (facts.NO_AGENT | facts.NO_LANGUAGE) * (end < len(head))
    found = facts.HTTP_1_0 * is_old | facts.SUBSCRIPTION * is_at(head, 0, _SUBSCRIPTION)
    for target_at in _TARGETS_AT:
        found |= facts.PROXIED * is_at(head, target_at, _WHOLE_URL)
    return seen & facts.REFERRER | lacking | found


@inlined
def _read_header(line: Array, seen: int, is_reply: bool, out: Any) -> int:
    """Return a bit for the header. Only the first of a kind is read."""
    kind, first, bit = SERVER_NAME, 0, 0
    if is_at(line, 0, _TYPE):
        kind, first, bit = CONTENT_TYPE, len(_TYPE), _SEEN_TYPE
    elif is_reply:
        return 0
    elif is_at(line, 0, _HOST):
        kind, first, bit = SERVER_NAME, len(_HOST), _SEEN_HOST
    elif is_at(line, 0, _AGENT):
        kind, first, bit = USER_AGENT, len(_AGENT), facts.NO_AGENT
    if bit & ~seen:
        add_text(out, kind, line[first : first + MAX_TEXT_BYTES])
    bit |= facts.REFERRER * is_at(line, 0, _REFERRER)
    return bit | facts.NO_LANGUAGE * is_at(line, 0, _LANGUAGE)


@inlined
def _line_end(payload: Array, at: int) -> int:
    while at < len(payload) and payload[at] != _LINE_FEED:
        at += 1
    return at


@inlined
def _add_extension(request: Array, out: Any) -> None:
    at, dot = 0, -1
    while peek8(request, at) > _SPACE:
        at += 1
    at += 1
    while peek8(request, at) > _SPACE and request[at] != _QUERY:
        dot = at if request[at] == _DOT else -1 if request[at] == _SLASH else dot
        at += 1
    if dot >= 0 and at < len(request) and at - dot <= _MAX_EXTENSION_BYTES + 1:
        add_text(out, EXTENSION, request[dot + 1 : at])
