"""The pcap container (draft-ietf-opsawg-pcap)."""

import struct

from nadscan.compiled import kernel
from nadscan.errors import InputError
from nadscan.flow import SECOND_US, Array
from nadscan.inputs.capture.octets import u32

# The first four bytes give the byte order and how many clock ticks make a microsecond.
MAGICS = {
    b"\xd4\xc3\xb2\xa1": (False, 1),
    b"\xa1\xb2\xc3\xd4": (True, 1),
    b"\x4d\x3c\xb2\xa1": (False, 1000),
    b"\xa1\xb2\x3c\x4d": (True, 1000),
}

_FILE_HEADER_BYTES, _LINK_TYPE_AT = 24, 20
_RECORD_HEADER_BYTES, _FRACTION_AT, _CAPTURED_AT, _WIRE_AT = 16, 4, 8, 12
_LARGEST_FRAME_BYTES = 1 << 20  # Twice what Linux's BIG TCP can hand to a capture.


class Pcap:
    name = "pcap"

    def __init__(self) -> None:
        self._layout: tuple[bool, int, int] | None = None

    def split(self, data: Array, position: int, frames: Array) -> tuple[int, int]:
        if self._layout is None:
            if len(data) < _FILE_HEADER_BYTES:
                return 0, position
            big_endian, ticks_per_us = MAGICS[data[:4].tobytes()]
            (link,) = struct.unpack_from(">I" if big_endian else "<I", data.data, _LINK_TYPE_AT)
            self._layout = big_endian, ticks_per_us, link & 0xFFFF  # The rest describes checksums.
            return 0, _FILE_HEADER_BYTES
        count, position, damaged = _split(data, position, frames, *self._layout)
        if damaged and not count:
            raise InputError("a packet record has an impossible length")
        return count, position


@kernel
def _split(
    data: Array, at: int, frames: Array, big_endian: bool, ticks_per_us: int, link_type: int
) -> tuple[int, int, bool]:
    count = 0
    while count < len(frames) and at + _RECORD_HEADER_BYTES <= len(data):
        captured = u32(data, at + _CAPTURED_AT, big_endian)
        wire = u32(data, at + _WIRE_AT, big_endian)
        # A wire length of zero is what a file that a crash padded with zeros looks like.
        if captured > _LARGEST_FRAME_BYTES or wire + captured == 0:
            return count, at, True
        if at + _RECORD_HEADER_BYTES + captured > len(data):
            break
        fraction_us = u32(data, at + _FRACTION_AT, big_endian) // ticks_per_us
        frame = frames[count]
        frame.time_us = u32(data, at, big_endian) * SECOND_US + fraction_us
        frame.offset = at + _RECORD_HEADER_BYTES
        frame.captured_bytes = captured
        frame.wire_bytes = wire
        frame.link_type = link_type
        count += 1
        at += _RECORD_HEADER_BYTES + captured
    return count, at, False
