"""Split a pcap file into frames (draft-ietf-opsawg-pcap)."""

import struct

from nadscan.core.flow import SECOND_US, Array
from nadscan.engine.jit import inlined, kernel
from nadscan.inputs.capture.octets import be32, u32

# The first four bytes give the byte order and how many clock ticks make a microsecond.
MAGICS = {
    b"\xd4\xc3\xb2\xa1": (False, 1),
    b"\xa1\xb2\xc3\xd4": (True, 1),
    b"\x4d\x3c\xb2\xa1": (False, 1000),
    b"\xa1\xb2\x3c\x4d": (True, 1000),
}

_VERSION_AT, _VERSIONS = 4, (0x0002_0004, 0x0200_0400)  # 2.4, in either byte order.
_MAGIC_NUMBERS = tuple(int.from_bytes(magic) for magic in MAGICS)
_FILE_HEADER_BYTES, _LINK_TYPE_AT = 24, 20
_RECORD_HEADER_BYTES, _FRACTION_AT, _CAPTURED_AT, _WIRE_AT = 16, 4, 8, 12
MAX_FRAME_BYTES = 1 << 20  # Twice what Linux's BIG TCP can hand to a capture.

# Nothing marks the start of a record. A doubtful one is accepted if others follow it soon.
_MAX_GAP_S = 86_400
_NO, _YES, _NEED_MORE_DATA = range(3)


def file_header(link_type: int, snap_bytes: int, has_ns: bool = False) -> bytes:
    magic = 0xA1B23C4D if has_ns else 0xA1B2C3D4
    return struct.pack("<IHHiIII", magic, 2, 4, 0, 0, snap_bytes, link_type)


def frame_record(seconds: int, fraction: int, data: bytes, wire_bytes: int) -> bytes:
    return struct.pack("<4I", seconds, fraction, len(data), wire_bytes) + data


class Pcap:
    name = "pcap"

    def __init__(self) -> None:
        self._format: tuple[bool, int] | None = None
        self._link_type = 0

    def split(self, data: Array, at: int, at_end: bool, frames: Array) -> tuple[int, int, bool]:
        if self._format:
            count, end, is_damaged = _split(
                data, at, at_end, frames, *self._format, self._link_type
            )
            # Concatenated files have a file header where a record is expected.
            is_header = is_damaged and data[end : end + 4].tobytes() in MAGICS
            if count or not is_header:
                return count, end, is_damaged and not is_header
        if at + _FILE_HEADER_BYTES > len(data):
            return 0, at, False
        self._format = MAGICS[data[at : at + 4].tobytes()]
        order = ">I" if self._format[0] else "<I"
        (link,) = struct.unpack_from(order, data.data, at + _LINK_TYPE_AT)
        self._link_type = link & 0xFFFF  # The rest describes checksums.
        return 0, at + _FILE_HEADER_BYTES, False

    def find(self, data: Array, at: int, at_end: bool) -> tuple[int, bool]:
        return _find(data, at, at_end, *self._format) if self._format else (len(data), False)


@inlined
def _is_possible(data: Array, at: int, big_endian: bool) -> bool:
    captured, wire = u32(data, at + _CAPTURED_AT, big_endian), u32(data, at + _WIRE_AT, big_endian)
    return captured <= MAX_FRAME_BYTES and wire + captured > 0  # A crash can leave zeros.


@inlined
def _is_typical(data: Array, at: int, big_endian: bool, ticks_per_us: int) -> bool:
    captured, wire = u32(data, at + _CAPTURED_AT, big_endian), u32(data, at + _WIRE_AT, big_endian)
    is_fraction = u32(data, at + _FRACTION_AT, big_endian) < SECOND_US * ticks_per_us
    return is_fraction and 0 < captured <= wire <= MAX_FRAME_BYTES


@inlined
def _is_file_header(data: Array, at: int) -> bool:
    if at + _VERSION_AT + 4 > len(data):
        return False
    return be32(data, at) in _MAGIC_NUMBERS and be32(data, at + _VERSION_AT) in _VERSIONS


@inlined
def _is_followed(data: Array, at: int, at_end: bool, big_endian: bool, records: int) -> int:
    """Check that this many records follow, or else the end of the file or a new file header."""
    for _ in range(records):
        after = at + _RECORD_HEADER_BYTES + u32(data, at + _CAPTURED_AT, big_endian)
        if after + _RECORD_HEADER_BYTES > len(data):
            return (_YES if after == len(data) else _NO) if at_end else _NEED_MORE_DATA
        if _is_file_header(data, after):
            return _YES
        gap_s = abs(u32(data, after, big_endian) - u32(data, at, big_endian))
        if gap_s > _MAX_GAP_S or not _is_possible(data, after, big_endian):
            return _NO
        at = after
    return _YES


@inlined
def _is_whole(
    data: Array, at: int, end: int, at_end: bool, big_endian: bool, ticks_per_us: int
) -> int:
    """Check that a record with no close successor was not cut off by an appended file."""
    for within in range(at + 1, end):
        if _is_file_header(data, within):
            if end + _RECORD_HEADER_BYTES > len(data):
                return _NO if at_end else _NEED_MORE_DATA
            if not _is_typical(data, end, big_endian, ticks_per_us):
                return _NO
            # The header could also be payload, in a packet that is the last for days.
            return _is_followed(data, end, at_end, big_endian, 1)
    return _YES


@kernel
def _find(
    data: Array, at: int, at_end: bool, big_endian: bool, ticks_per_us: int
) -> tuple[int, bool]:
    while at + _RECORD_HEADER_BYTES <= len(data):
        if _is_file_header(data, at):
            return at, True
        if _is_typical(data, at, big_endian, ticks_per_us):
            answer = _is_followed(data, at, at_end, big_endian, 2)
            if answer != _NO:
                return at, answer == _YES
        at += 1
    return at, False


@kernel
def _split(
    data: Array,
    at: int,
    at_end: bool,
    frames: Array,
    big_endian: bool,
    ticks_per_us: int,
    link_type: int,
) -> tuple[int, int, bool]:
    count = 0
    while count < len(frames) and at + _RECORD_HEADER_BYTES <= len(data):
        if not _is_typical(data, at, big_endian, ticks_per_us):
            is_possible = _is_possible(data, at, big_endian)
            answer = _is_followed(data, at, at_end, big_endian, 1) if is_possible else _NO
            if answer != _YES:
                return count, at, answer == _NO
        captured = u32(data, at + _CAPTURED_AT, big_endian)
        end = at + _RECORD_HEADER_BYTES + captured
        if end > len(data):
            break
        if _is_followed(data, at, at_end, big_endian, 1) != _YES:
            answer = _is_whole(data, at, end, at_end, big_endian, ticks_per_us)
            if answer != _YES:
                return count, at, answer == _NO
        frame = frames[count]
        fraction_us, frame.rest_ns = divmod(u32(data, at + _FRACTION_AT, big_endian), ticks_per_us)
        frame.time_us = u32(data, at, big_endian) * SECOND_US + fraction_us
        frame.offset = at + _RECORD_HEADER_BYTES
        frame.captured_bytes = captured
        frame.wire_bytes = u32(data, at + _WIRE_AT, big_endian)
        frame.link_type = link_type
        count += 1
        at = end
    return count, at, False
