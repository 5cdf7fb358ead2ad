"""Read the server name in a client's QUIC Initial packets, whose keys anyone can derive."""

import hmac
from contextlib import suppress

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined
from nadscan.inputs.capture.octets import be32
from nadscan.inputs.capture.payloads.tls import CUT_OFF, MAX_HELLO_BYTES, MAX_WAITING, server_name

# The salt and the labels' prefix of each version: RFC 9001, 5.2, its last draft, and RFC 9369.
_VERSION_1, _DRAFT_29, _VERSION_2 = 1, 0xFF00001D, 0x6B3343CF
_KEYING = {
    _VERSION_1: (bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a"), b"quic "),
    _DRAFT_29: (bytes.fromhex("afbfec289993d24c9e9786f19c6111e04390a899"), b"quic "),
    _VERSION_2: (bytes.fromhex("0dede3def700a6db819381be6e269dcbf9bd2ed9"), b"quicv2 "),
}
_MIN_DATAGRAM_BYTES = 1200  # RFC 9000, 14.1
_LONG_HEADER_AND_TYPE, _ID_LENGTH_AT = 0xB0, 5
_PADDING, _PING, _CRYPTO = 0, 1, 6
_MAX_FRAMES = 64


@inlined
def is_initial(datagram: Array) -> bool:
    if len(datagram) < _MIN_DATAGRAM_BYTES:
        return False
    kind, version = datagram[0] & _LONG_HEADER_AND_TYPE, be32(datagram, 1)
    return bool(kind == 0x80 and version in (_VERSION_1, _DRAFT_29)) or bool(
        kind == 0x90 and version == _VERSION_2
    )


class Initials:
    """Browsers spread a ClientHello over several packets, in pieces that are out of order."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, dict[int, bytes]] = {}  # By connection id, and by offset.

    def name_in(self, datagram: bytes) -> bytes | None:
        """Return the name once it is whole. It is empty if the ClientHello has none."""
        connection = datagram[_ID_LENGTH_AT + 1 : _ID_LENGTH_AT + 1 + datagram[_ID_LENGTH_AT]]
        pieces, hello = self._pieces.pop(connection, {}), b""
        with suppress(IndexError, ValueError):
            _add_pieces(_decrypted(datagram, connection), pieces)
        for offset, piece in sorted(pieces.items()):
            hello += piece[len(hello) - offset :] if offset <= len(hello) else b""
        first, end = server_name(np.frombuffer(hello, np.uint8))
        if first != CUT_OFF:
            return hello[first:end]
        if 0 < len(pieces) < _MAX_FRAMES:
            self._pieces[connection] = pieces
        if len(self._pieces) > MAX_WAITING:
            del self._pieces[next(iter(self._pieces))]
        return None


def _number(data: bytes, at: int) -> tuple[int, int]:
    """Return an integer of variable length (RFC 9000, 16), and the offset after it."""
    size = 1 << (data[at] >> 6)
    return int.from_bytes(data[at : at + size]) & ((1 << 8 * size - 2) - 1), at + size


def _expand(secret: bytes, label: bytes, size: int) -> bytes:
    """HKDF-Expand-Label (RFC 8446, 7.1), for at most one block."""
    info = bytes([0, size, len(label) + 6]) + b"tls13 " + label + b"\0\1"
    return hmac.digest(secret, info, "sha256")[:size]


def _decrypted(datagram: bytes, connection: bytes) -> bytes:
    """Return the frames, or nothing if the client's keys do not fit (RFC 9001, 5.3 and 5.4)."""
    from cryptography.exceptions import InvalidTag  # Slow to import, and many captures lack QUIC.
    from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes

    salt, prefix = _KEYING[int.from_bytes(datagram[1:_ID_LENGTH_AT])]
    at = _ID_LENGTH_AT + 1 + len(connection)
    token_bytes, at = _number(datagram, at + 1 + datagram[at])
    size, at = _number(datagram, at + token_bytes)
    secret = _expand(hmac.digest(salt, connection, "sha256"), b"client in", 32)
    protection = Cipher(algorithms.AES(_expand(secret, prefix + b"hp", 16)), modes.ECB())
    mask = protection.encryptor().update(datagram[at + 4 : at + 20])
    first = datagram[0] ^ mask[0] & 0x0F
    number = bytes(datagram[at + n] ^ mask[1 + n] for n in range(1 + (first & 3)))
    nonce = int.from_bytes(_expand(secret, prefix + b"iv", 12)) ^ int.from_bytes(number)
    header, sealed = bytes([first]) + datagram[1:at] + number, datagram[at:][len(number) : size]
    with suppress(InvalidTag):
        cipher = aead.AESGCM(_expand(secret, prefix + b"key", 16))
        return cipher.decrypt(nonce.to_bytes(12), sealed, header)
    return b""


def _add_pieces(frames: bytes, pieces: dict[int, bytes]) -> None:
    for _ in range(_MAX_FRAMES):
        if (frames := frames.lstrip(bytes([_PADDING, _PING])))[:1] != bytes([_CRYPTO]):
            break
        offset, at = _number(frames, 1)
        size, at = _number(frames, at)
        if offset + size <= MAX_HELLO_BYTES:
            pieces[offset] = frames[at : at + size]
        frames = frames[at + size :]
