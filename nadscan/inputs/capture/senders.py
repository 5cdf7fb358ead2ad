"""Find the hardware addresses of the hosts on a capture's own link.

A router forwards other hosts' packets in frames of its own, but lowers their time to live.
"""

import numpy as np

from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import IPV4_PREFIX, Array
from nadscan.core.protocols import IPV4_BYTES, IPV6_BYTES
from nadscan.engine.jit import kernel, scramble
from nadscan.inputs.capture.links import ETHERNET_BYTES, IPV4, IPV6, LINK_ETHERNET, TAG_BYTES, VLAN
from nadscan.inputs.capture.octets import be16, be32, be64, peek16, u8
from nadscan.inputs.names.machines import HOUR_US, MAX_IPV6_ADDRESSES, Lease

_SENDER = np.dtype([(name, "i8") for name in ("time_us", "src_high", "src_low", "hardware")])
_INITIAL_HOP_LIMITS = (64, 128, 255)
_SOURCE_AT, _IPV4_TTL_AT, _IPV4_SOURCE_AT, _IPV6_HOP_LIMIT_AT, _IPV6_SOURCE_AT = 6, 8, 12, 7, 8
_SELF_ASSIGNED = 0xA9FE  # 169.254.0.0/16, which a host uses while it waits for a lease.
_SLOTS = 1 << 16


class Senders:
    def __init__(self, max_frames: int) -> None:
        self._found = np.empty(max_frames, _SENDER)
        self._reported, self._counts = np.zeros(_SLOTS, np.int64), np.zeros((_SLOTS, 2), np.int64)

    def read(self, data: Array, frames: Array) -> list[Lease]:
        """Return the senders that are new in their hour."""
        if not (count := _find_senders(data, frames, self._reported, self._counts, self._found)):
            return []
        found = self._found[:count]
        rows = zip(found.tolist(), packed_addresses(found, "src").tolist(), strict=True)
        return [
            Lease(time_us, address, hardware.to_bytes(6).hex(":"), "", is_certain=False)
            for (time_us, _, _, hardware), address in rows
        ]


@kernel
def _find_senders(data: Array, frames: Array, reported: Array, counts: Array, found: Array) -> int:
    count = 0
    for index in range(len(frames)):
        place = frames[index]
        frame, at = data[place.offset : place.offset + place.captured_bytes], ETHERNET_BYTES
        while peek16(frame, at - 2) in VLAN:
            at += TAG_BYTES
        kind = peek16(frame, at - 2) * (place.link_type == LINK_ETHERNET)
        if kind == IPV4 and at + IPV4_BYTES <= len(frame):
            source, hop_limit = be32(frame, at + _IPV4_SOURCE_AT), u8(frame, at + _IPV4_TTL_AT)
            high, low = 0, (IPV4_PREFIX | source) * (source != 0 and source >> 16 != _SELF_ASSIGNED)
        elif kind == IPV6 and at + IPV6_BYTES <= len(frame):
            high, low = be64(frame, at + _IPV6_SOURCE_AT), be64(frame, at + _IPV6_SOURCE_AT + 8)
            hop_limit = u8(frame, at + _IPV6_HOP_LIMIT_AT)
        else:
            continue
        hardware = be16(frame, _SOURCE_AT) << 32 | be32(frame, _SOURCE_AT + 2)
        if hop_limit not in _INITIAL_HOP_LIMITS or not hardware or not high | low:
            continue
        hour = scramble(hardware) + place.time_us // HOUR_US
        key = scramble(scramble(hour + high) + low)
        if reported[key % _SLOTS] == key:
            continue
        reported[key % _SLOTS], tally = key, counts[hour % _SLOTS]
        tally[0], tally[1] = hour, tally[1] * (tally[0] == hour) + 1
        if tally[1] <= 2 * MAX_IPV6_ADDRESSES:  # That many show that it is no single machine.
            sender = found[count]
            sender.time_us, sender.src_high, sender.src_low = place.time_us, high, low
            sender.hardware, count = hardware, count + 1
    return count
