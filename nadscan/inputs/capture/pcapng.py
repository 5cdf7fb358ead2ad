"""Split a pcapng file into frames (draft-ietf-opsawg-pcapng).

Packet blocks are read in compiled code. The rare blocks that describe a section or an interface
are handed back to Python.
"""

import struct
from collections.abc import Iterator

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import LAST_TIME_US, NO_TIME, SECOND_US, Array
from nadscan.engine.jit import inlined, kernel
from nadscan.inputs.capture.octets import be32, u16, u32
from nadscan.inputs.capture.records import DAMAGED_LINK

MAGIC = b"\x0a\x0d\x0d\x0a"
MAX_BLOCK_BYTES = 16 << 20

SECTION, INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_PACKETS = (PACKET, _SIMPLE_PACKET, _OLD_PACKET)
_KNOWN_BLOCKS = (SECTION, INTERFACE, *_PACKETS)
BYTE_ORDER_MAGIC = 0x1A2B3C4D
_LENGTH_AT, _BODY_AT, _MIN_BLOCK_BYTES, _TRAILER_BYTES = 4, 8, 12, 4
_TICKS_AT, _CAPTURED_AT, _WIRE_AT, _FRAME_AT, _SIMPLE_FRAME_AT = 12, 20, 24, 28, 12
_INTERFACE_OPTIONS_AT, _LAST_OPTION, RESOLUTION_OPTION, _OFFSET_OPTION = 16, 0, 9, 14
_VERSION_AT, _MAJOR_VERSION = 12, 1
_MIN_FOUND_BYTES = 20  # The size of an interface block with no options.
_MAX_INTERFACES = 65536

_INTERFACE_RECORD = np.dtype(
    [(name, "i8") for name in ("link_type", "snap_bytes", "ticks_per_s", "offset_s", "latest_us")]
)

# Why the compiled loop stopped.
_PAUSED, _DAMAGED, _AT_DESCRIPTION = range(3)


class Pcapng:
    name = "pcapng"

    def __init__(self) -> None:
        self._big_endian = False
        self._interfaces = np.zeros(_MAX_INTERFACES, _INTERFACE_RECORD)
        self._interface_count = 0

    def split(self, data: Array, at: int, at_end: bool, frames: Array) -> tuple[int, int, bool]:
        interfaces = self._interfaces[: self._interface_count]
        count, at, stop = _split(data, at, frames, self._big_endian, interfaces)
        if count or stop == _PAUSED:
            return count, at, False
        # Even a damaged block may show its type, on which the ids of later interfaces depend.
        kind, length = struct.unpack_from(self._order + "II", data.data, at)
        if kind == SECTION:
            magic = data[at + _BODY_AT : at + _BODY_AT + 4].tobytes()
            self._big_endian = int.from_bytes(magic) == BYTE_ORDER_MAGIC
            self._interface_count = 0
            (length,) = struct.unpack_from(self._order + "I", data.data, at + _LENGTH_AT)
        end = at if stop == _DAMAGED else at + length
        if kind == SECTION and end >= at + _VERSION_AT + 2:
            (major,) = struct.unpack_from(self._order + "H", data.data, at + _VERSION_AT)
            if major != _MAJOR_VERSION:
                raise InputError(f"a section is of pcapng version {major}, and only 1 is known")
        if kind == INTERFACE:
            self._add_interface(data[at:end][:-_TRAILER_BYTES].tobytes())
        return 0, end, stop == _DAMAGED

    def find(self, data: Array, at: int, at_end: bool) -> tuple[int, bool]:
        return _find(data, at, at_end, self._big_endian)

    @property
    def _order(self) -> str:
        return ">" if self._big_endian else "<"

    def _add_interface(self, block: bytes) -> None:
        if self._interface_count == _MAX_INTERFACES:
            raise InputError(f"a section has more than {_MAX_INTERFACES:,} interfaces")
        try:
            link_type, snap_bytes = struct.unpack_from(self._order + "H2xI", block, _BODY_AT)
            options = dict(self._options(block))
            (resolution,) = options.get(RESOLUTION_OPTION, b"\x06")
            ticks_per_s = (2 if resolution & 0x80 else 10) ** (resolution & 0x7F)
            (offset_s,) = struct.unpack(self._order + "q", options.get(_OFFSET_OPTION, bytes(8)))
            interface = link_type, snap_bytes or MAX_BLOCK_BYTES, ticks_per_s, offset_s, NO_TIME
            self._interfaces[self._interface_count] = interface
        except (struct.error, ValueError, OverflowError):  # It still uses up an interface id.
            self._interfaces[self._interface_count] = DAMAGED_LINK, 0, 1, 0, NO_TIME
        self._interface_count += 1

    def _options(self, block: bytes) -> Iterator[tuple[int, bytes]]:
        at = _INTERFACE_OPTIONS_AT
        while at + 4 <= len(block):
            code, length = struct.unpack_from(self._order + "HH", block, at)
            if code == _LAST_OPTION:
                return
            yield code, block[at + 4 : at + 4 + length]
            at += 4 + (length + 3) // 4 * 4


@inlined
def _time_us(ticks: int, interface: Array) -> int:
    ticks_per_s, offset_s = interface["ticks_per_s"], interface["offset_s"]
    seconds, rest = divmod(np.uint64(ticks), np.uint64(ticks_per_s))  # Ticks use all 64 bits.
    if not 0 <= seconds + float(offset_s) < LAST_TIME_US // SECOND_US:
        return NO_TIME
    if ticks_per_s % SECOND_US == 0:
        fraction_us = np.int64(rest) // (ticks_per_s // SECOND_US)
    else:
        fraction_us = int(rest * (SECOND_US / ticks_per_s))
    return int((np.int64(seconds) + offset_s) * SECOND_US + fraction_us)


@inlined
def _read_packet(block: Array, big_endian: bool, interfaces: Array, frame: Array) -> bool:
    """Fill in `frame`, with an offset relative to the block. Return False if it is malformed."""
    kind, end = u32(block, 0, big_endian), len(block) - _TRAILER_BYTES
    offset = _SIMPLE_FRAME_AT if kind == _SIMPLE_PACKET else _FRAME_AT
    if offset > end or len(interfaces) == 0:
        return False
    frame["rest_ns"] = 0
    if kind == _SIMPLE_PACKET:
        index, time_us = 0, interfaces[0].latest_us  # It has no time of its own.
        wire = u32(block, _BODY_AT, big_endian)
        captured = min(wire, end - offset, interfaces[0].snap_bytes)
    else:
        old = kind == _OLD_PACKET
        index = u16(block, _BODY_AT, big_endian) if old else u32(block, _BODY_AT, big_endian)
        captured, wire = u32(block, _CAPTURED_AT, big_endian), u32(block, _WIRE_AT, big_endian)
        if index >= len(interfaces) or offset + captured > end:
            return False
        ticks = u32(block, _TICKS_AT, big_endian) << 32 | u32(block, _TICKS_AT + 4, big_endian)
        time_us = interfaces[index].latest_us = _time_us(ticks, interfaces[index])
        if interfaces[index].ticks_per_s == 1000 * SECOND_US:
            frame["rest_ns"] = ticks % 1000
    frame["time_us"], frame["offset"] = time_us, offset
    frame["captured_bytes"], frame["wire_bytes"] = captured, wire
    frame["link_type"] = interfaces[index].link_type
    return True


@inlined
def _block_length(data: Array, at: int, big_endian: bool) -> int:
    """Return the block's length, or 0 if it is invalid. A trailer past the data is not checked."""
    if be32(data, at) == SECTION:
        big_endian = be32(data, at + _BODY_AT) == BYTE_ORDER_MAGIC
    length = u32(data, at + _LENGTH_AT, big_endian)
    if not _MIN_BLOCK_BYTES <= length <= MAX_BLOCK_BYTES or length % 4:
        return 0
    is_valid = at + length > len(data) or u32(data, at + length - 4, big_endian) == length
    return length if is_valid else 0


@kernel
def _find(data: Array, at: int, at_end: bool, big_endian: bool) -> tuple[int, bool]:
    while at + _MIN_BLOCK_BYTES <= len(data):
        if u32(data, at, big_endian) in _KNOWN_BLOCKS:
            length = _block_length(data, at, big_endian)
            is_whole = at + length <= len(data)
            if length >= _MIN_FOUND_BYTES and (is_whole or not at_end):
                return at, is_whole
        at += 1
    return at, False


@kernel
def _split(
    data: Array, at: int, frames: Array, big_endian: bool, interfaces: Array
) -> tuple[int, int, int]:
    count = 0
    while count < len(frames) and at + _MIN_BLOCK_BYTES <= len(data):
        kind, length = u32(data, at, big_endian), _block_length(data, at, big_endian)
        if not length:
            return count, at, _DAMAGED
        if at + length > len(data):
            break
        if kind in (SECTION, INTERFACE):
            return count, at, _AT_DESCRIPTION
        if kind in _PACKETS:
            frame = frames[count]
            if not _read_packet(data[at : at + length], big_endian, interfaces, frame):
                frame.time_us, frame.link_type = NO_TIME, DAMAGED_LINK
                frame.offset = frame.captured_bytes = frame.wire_bytes = 0
            frame.offset += at
            count += 1
        at += length
    return count, at, _PAUSED
