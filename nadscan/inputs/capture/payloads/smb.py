"""Read which shares, pipes, interfaces and calls a client of SMB or DCE-RPC asks for."""

from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.engine.jit import inlined
from nadscan.inputs.capture.octets import be32, peek8, peek16, u32
from nadscan.inputs.capture.payloads.texts import SHARE, WRITTEN_FILE, add_text
from nadscan.inputs.protocol_fields import CALLS, INTERFACES

_INTERFACES = np.array([(uuid, fact) for uuid, _, fact in INTERFACES])
_CALLS = np.array([sum(fact for known, _, fact in CALLS if n in known) for n in range(64)])

_SESSION_BYTES, _SMB1, _SMB2 = 4, int.from_bytes(b"\xffSMB"), int.from_bytes(b"\xfeSMB")
_MAX_COMMANDS, _MAX_CONTEXTS, _MAX_TAIL_BYTES = 4, 8, 16
_OPEN_EXISTING, _BACKSLASH, _DOT = 1, ord("\\"), ord(".")
# [MS-SMB2], 2.2. The offsets in a command count from the end of the header.
_COMMAND_AT, _FLAGS_AT, _NEXT_AT, _HEADER_BYTES = 12, 16, 20, 64
_TREE_CONNECT, _CREATE, _WRITE, _IOCTL = 3, 5, 9, 11
_PATH_AT, _DISPOSITION_AT, _NAME_AT, _DATA_AT, _INPUT_AT = 4, 36, 44, 2, 24
# [MS-CIFS], 2.2.3 and 2.2.4. The offsets in a command count from its number of words.
_COMMAND_1_AT, _FLAGS_1_AT, _REPLY_1, _HEADER_1_BYTES = 4, 9, 0x80, 32
_TRANSACTION, _WRITE_1, _SESSION_SETUP, _TREE_CONNECT_1, _CREATE_1 = 0x25, 0x2F, 0x73, 0x75, 0xA2
_NEXT_1_AT, _DATA_1_AT, _TRANSACTION_DATA_AT, _DISPOSITION_1_AT = 3, 23, 25, 36
# C706, 12.6
_RPC_VERSION, _LITTLE_ENDIAN, _REQUEST, _BIND, _ALTER_CONTEXT = 0x0500, 0x10000000, 0, 11, 14
_OPERATION_AT, _CONTEXTS_AT, _CONTEXT_BYTES, _SYNTAX_BYTES = 22, 24, 24, 20


@inlined
def read_smb_or_rpc(payload: Array, out: Any) -> int:
    message = payload[_SESSION_BYTES:]
    if len(message) > _HEADER_1_BYTES and be32(message, 0) == _SMB2:
        return _read_smb2(message, out)
    if len(message) > _HEADER_1_BYTES and be32(message, 0) == _SMB1:
        return 0 if message[_FLAGS_1_AT] & _REPLY_1 else _read_smb1(message, out)
    return _read_rpc(payload)


@inlined
def _le16(data: Array, at: int) -> int:
    """Past the end this is 65,535, which as an offset is past the end too."""
    return peek8(data, at) & 0xFF | (peek8(data, at + 1) & 0xFF) << 8


@inlined
def _read_smb2(message: Array, out: Any) -> int:
    found = 0
    for _ in range(_MAX_COMMANDS):
        if len(message) <= _HEADER_BYTES or message[_FLAGS_AT] & 1:  # It is a reply.
            break
        command, body = _le16(message, _COMMAND_AT), message[_HEADER_BYTES:]
        if command in (_TREE_CONNECT, _CREATE):
            at = _NAME_AT if command == _CREATE else _PATH_AT
            first, size = _le16(body, at), _le16(body, at + 2)
            is_new = command == _CREATE and peek8(body, _DISPOSITION_AT) != _OPEN_EXISTING
            if first + size <= len(message):
                _add_last_part(message[first : first + size], is_new, out)
        elif command in (_WRITE, _IOCTL):
            found |= _read_rpc(message[_le16(body, _DATA_AT if command == _WRITE else _INPUT_AT) :])
        message = message[_le16(message, _NEXT_AT) or len(message) :]
    return found


@inlined
def _read_smb1(message: Array, out: Any) -> int:
    command, body = peek8(message, _COMMAND_1_AT), message[_HEADER_1_BYTES:]
    if command == _SESSION_SETUP:  # Another command may follow it.
        command, body = peek8(body, 1), message[_le16(body, _NEXT_1_AT) :]
    if command in (_WRITE_1, _TRANSACTION):
        at = _DATA_1_AT if command == _WRITE_1 else _TRANSACTION_DATA_AT
        return _read_rpc(message[_le16(body, at) :])
    first = 1 + 2 * max(peek8(body, 0), 0) + 2
    end = first + _le16(body, first - 2)
    if end <= len(body) and (command in (_TREE_CONNECT_1, _CREATE_1)):
        end -= 1
        while command == _TREE_CONNECT_1 and end > first and body[end - 1]:  # The kind of service.
            end -= 1
        is_new = command == _CREATE_1 and peek8(body, _DISPOSITION_1_AT) != _OPEN_EXISTING
        _add_last_part(body[first:end], is_new, out)
    return 0


@inlined
def _add_last_part(path: Array, is_new: bool, out: Any) -> None:
    """Keep a share's or a pipe's name, or a new file's extension. Other paths stay private."""
    first = len(path)
    while first and path[first - 1] != _BACKSLASH and path[first - 1] != _DOT:
        first -= 1
    is_file = first > 0 and path[first - 1] == _DOT
    if len(path) - first <= _MAX_TAIL_BYTES and (is_new or not is_file):
        add_text(out, WRITTEN_FILE if is_file else SHARE, path[first:])


@inlined
def _read_rpc(pdu: Array) -> int:
    if len(pdu) < _CONTEXTS_AT or peek16(pdu, 0) != _RPC_VERSION or be32(pdu, 4) != _LITTLE_ENDIAN:
        return 0
    if pdu[2] == _REQUEST:
        return _CALLS[min(_le16(pdu, _OPERATION_AT), len(_CALLS) - 1)]  # type: ignore[no-any-return]
    found, at = 0, _CONTEXTS_AT + 4
    for _ in range(min(peek8(pdu, _CONTEXTS_AT), _MAX_CONTEXTS)):
        if pdu[2] not in (_BIND, _ALTER_CONTEXT) or at + _CONTEXT_BYTES > len(pdu):
            break
        for row in range(len(_INTERFACES)):
            found |= _INTERFACES[row, 1] * (_INTERFACES[row, 0] == u32(pdu, at + 4, False))
        at += _CONTEXT_BYTES + _SYNTAX_BYTES * peek8(pdu, at + 2)
    return found
