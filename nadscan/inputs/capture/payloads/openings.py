"""Recognise a protocol, a shell or a miner by the first bytes of a TCP segment."""

import numpy as np

from nadscan.core import facts
from nadscan.core.flow import Array
from nadscan.engine.jit import inlined
from nadscan.inputs.capture.octets import be32, peek8
from nadscan.inputs.capture.payloads.texts import contains, needle
from nadscan.inputs.protocol_fields import of_method

_METHODS = ("GET", "POST", "HEAD", "PUT", "OPTIONS", "DELETE", "PATCH", "PROPFIND", "CONNECT")
_COMMANDS = (b"whoami", b"id\n", b"uname ", b"pwd\n", b"ipconfig", b"ifconfig", b"net user")
# Up to eight bytes, where ? is any. The first match counts.
_PREFIXES = {
    **{f"{method} "[:8].encode(): of_method(method) for method in _METHODS},
    b"HTTP/1.": facts.HTTP,
    **{bytes([kind, 3, minor]): facts.TLS for kind in range(20, 24) for minor in range(4)},
    b"\x80?\x01\x03": facts.TLS | facts.NO_SERVER_NAME,  # A ClientHello in SSL 2's form.
    # A reflective loader has code in its MZ header, and a stager may send the length first.
    **dict.fromkeys((b"MZ?\0", b"MZARUH", b"???\0MZ?\0", b"???\0MZAR", b"\x7fELF"), facts.PROGRAM),
    **dict.fromkeys(_COMMANDS, facts.COMMAND),
    b"AUTH TLS": facts.OTHER_PROTOCOL,
    **dict.fromkeys((b"AUTH ", b"USER "), facts.OTHER_PROTOCOL | facts.LOGIN),
    **dict.fromkeys((b"STOR ", b"APPE ", b"DATA\r", b"BDAT "), facts.SENT),
    **dict.fromkeys(
        (
            *(b"220 ", b"220-", b"EHLO ", b"* OK ", b"+OK ", b"SSH-", b"PRI * HT", b"RTSP/"),
            *(b"DESCRIBE", b"GET_PARA", b"SETUP ", b"REGISTER", b"INVITE ", b"SIP/2.0"),
            *(b"<?xml", b"<stream", b"NICK ", b"CAP LS", b"RFB 00", b"AMQP", b"@RSYNCD"),
            *(b"\x13BitTorr", b"????git-", b"\xf9\xbe\xb4\xd9", b"8=FIX", b"\x7f\x7fICA"),
            *(b"\0????SMB", b"\x05\0??\x10\0\0\0", b"\x03\0\0??\xe0", b"\x03\0\0??\xd0"),  # RDP
            *(b"\x10?\0\x04MQTT", b"\x10??\0\x04MQT", b"\x10?\0\x06MQIs", b"*?\r\n$"),  # Redis
            *(b"\0?\x38", b"\0?\x40", b"\0???\x21\x12\xa4\x42"),  # OpenVPN and STUN
            *(b"?\0\0\0\x0a?.", b"\0\0\0\x08\x04\xd2", b"\x12\x01\0?\0\0"),  # SQL servers
            b"\xff\xfd?\xff",  # Telnet
        ),
        facts.OTHER_PROTOCOL,
    ),
}
_ANY, _BRACE, _SPACE, _GREATER, _DOLLAR, _HASH = b"?{ >$#"
_MAX_SEARCHED_BYTES, _MAX_PROMPT_BYTES = 400, 200

_WINDOWS, _POWERSHELL = needle(b"microsoft windows "), needle(b"windows powershell")
_DRIVE, _USER_ID, _GROUP_ID = needle(b":\\"), needle(b"uid="), needle(b") gid=")
_NO_TERMINAL, _NO_JOBS = needle(b"access tty"), needle(b"no job control")
_STRATUM, _ETHEREUM = needle(b'"mining.'), needle(b'"eth_submit')
_GET_WORK = needle(b'"eth_getwork')
_METHOD, _LOGIN, _PASSWORD = needle(b'"method"'), needle(b'"login":'), needle(b'"pass":')
_JOB, _BLOB = needle(b'"job'), needle(b'"blob"')


def _by_first_byte() -> Array:
    """List the mask, the value and the facts of each prefix that a byte may begin."""
    table = np.zeros((256, 20, 3), np.int64)
    for first, rows in enumerate(table):
        own = (prefix for prefix in _PREFIXES if prefix[0] in (first, _ANY))
        for row, prefix in zip(rows[:-1], own, strict=False):
            mask = bytes(0xFF * (byte != _ANY) for byte in prefix)
            words = (int.from_bytes(b.ljust(8, b"\0"), signed=True) for b in (mask, prefix))
            row[:] = *words, _PREFIXES[prefix]
    return table


_BY_FIRST_BYTE = _by_first_byte()


@inlined
def prefix_facts(payload: Array) -> int:
    if len(payload) < 3:
        return 0
    word = 0
    for at in range(8):
        word = word << 8 | peek8(payload, at) & 0xFF
    rows, row = _BY_FIRST_BYTE[payload[0]], 0
    while (word ^ rows[row, 1]) & rows[row, 0]:  # The last row is empty, and matches anything.
        row += 1
    return rows[row, 2]  # type: ignore[no-any-return]


@inlined
def is_legible(payload: Array, stated_bytes: int) -> bool:
    """A capture may cut payloads off, or blank them. One byte is a keep-alive."""
    if len(payload) < max(min(stated_bytes, 8), 4):
        return False
    return bool(be32(payload, 0) or be32(payload, min(len(payload), 8) - 4))


@inlined
def text_facts(payload: Array) -> int:
    """Look for a miner or a shell in a segment that begins like no known protocol."""
    for at in range(min(len(payload), 16)):
        if payload[at] > 0x7E or payload[at] < 7:
            return 0
    if payload[0] == _BRACE:
        return facts.MINING * _is_stratum(payload[:_MAX_SEARCHED_BYTES])
    if len(payload) > _MAX_SEARCHED_BYTES:
        return 0
    return facts.SHELL | facts.BANNER if _is_banner(payload) else facts.SHELL * _is_prompt(payload)


@inlined
def _is_stratum(text: Array) -> bool:
    """Other JSON-RPC services have a login too, but call it a user and a password."""
    if contains(text, _JOB) and contains(text, _BLOB):
        return True
    if not contains(text, _METHOD):
        return False
    is_login = contains(text, _LOGIN) and contains(text, _PASSWORD)
    return (
        is_login
        or contains(text, _STRATUM)
        or contains(text, _ETHEREUM)
        or contains(text, _GET_WORK)
    )


@inlined
def _is_prompt(text: Array) -> bool:
    last = len(text) - 1 - (len(text) > 1 and text[-1] == _SPACE)
    if text[last] == _GREATER and contains(text[-_MAX_PROMPT_BYTES:], _DRIVE):
        return True
    return text[last] in (_DOLLAR, _HASH) and last < len(text) - 1


@inlined
def _is_banner(text: Array) -> bool:
    """Look for a Windows banner, the output of `id`, or a warning that there is no terminal."""
    if contains(text[:32], _WINDOWS) or contains(text[:32], _POWERSHELL):
        return True
    is_identity = contains(text[:4], _USER_ID) and contains(text, _GROUP_ID)
    return is_identity or contains(text, _NO_TERMINAL) or contains(text, _NO_JOBS)
