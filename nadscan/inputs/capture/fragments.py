"""Complete a datagram's first fragment with the TCP flags and the size from its later ones.

The first fragment stands for the datagram, so nothing is held back and a lost fragment loses no
flow. A later one becomes an ADDITION to it, in whichever order the two arrive.

A port filter upstream of a flood of large UDP replies stops only their first fragments. So where a
host keeps getting later fragments alone, they count as packets without ports.
"""

import numpy as np

from nadscan.core.flow import NO_PORT, SECOND_US, Array
from nadscan.core.protocols import TCP, UDP, URG
from nadscan.engine.jit import Record, inlined, kernel, scramble
from nadscan.inputs.capture.records import ADDITION, FIRST, LAST, WHOLE

_SLOTS = 1 << 14  # A new datagram evicts any other that hashes to the same slot.
_MAX_WAIT_US = 30 * SECOND_US  # As in Linux.
_MAX_ORPHANS = 128  # More than the largest datagrams leave if they arrive in reverse order.

_DATAGRAM = np.dtype(
    [
        ("key", "i8"),
        ("time_us", "i8"),
        ("end_bytes", "i8"),  # How far its later fragments reach.
        ("payload_bytes", "i8"),  # Passed to the flow table so far.
        ("sequence", "i8"),
        ("src_port", "i4"),
        ("dst_port", "i4"),
        ("protocol", "u1"),
        ("tcp_flags", "u1"),
        ("header_bytes", "u1"),
        ("has_first", "?"),
        ("has_last", "?"),
    ],
    align=True,
)


class Fragments:
    def __init__(self) -> None:
        self._datagrams = np.zeros(_SLOTS, _DATAGRAM)
        self._orphans = np.zeros(_SLOTS, np.int64)  # Later fragments with no first, by receiver.

    def join(self, packets: Array) -> None:
        """Join fragments in place. Later fragments that have nothing to add are left unchanged."""
        if packets["part"].any():
            _join(packets, self._datagrams, self._orphans)


@inlined
def _has_header(datagram: Record) -> bool:
    return bool(datagram.header_bytes or datagram.protocol != TCP)


@inlined
def _datagram_of(packet: Record, datagrams: Array) -> Record:
    key = scramble(scramble(packet.src_high ^ np.int64(packet.datagram_id)) ^ packet.src_low)
    key = scramble(scramble(key ^ packet.dst_high) ^ packet.dst_low)
    if packet.src_high == 0:  # In IPv6 only the first fragment need name the protocol.
        key = scramble(key ^ packet.protocol)
    datagram = datagrams[key & (len(datagrams) - 1)]
    is_whole = datagram.has_last and _has_header(datagram)
    is_finished = datagram.has_first and (packet.part == FIRST or is_whole)
    if datagram.key != key or is_finished or abs(packet.time_us - datagram.time_us) > _MAX_WAIT_US:
        datagram.key, datagram.time_us = key, packet.time_us
        datagram.end_bytes = datagram.payload_bytes = datagram.tcp_flags = datagram.header_bytes = 0
        datagram.has_first = datagram.has_last = False
    return datagram


@inlined
def _update_datagram(packet: Record, datagram: Record) -> None:
    if packet.header_bytes:
        datagram.tcp_flags, datagram.header_bytes = packet.tcp_flags, packet.header_bytes
    if packet.part == FIRST:
        datagram.src_port, datagram.dst_port = packet.src_port, packet.dst_port
        datagram.protocol, datagram.sequence = packet.protocol, packet.sequence
        datagram.has_first = True
    else:
        datagram.end_bytes = max(datagram.end_bytes, packet.payload_bytes)
        datagram.has_last = datagram.has_last or packet.part == LAST


@inlined
def _update_packet(datagram: Record, packet: Record) -> None:
    known_bytes = packet.payload_bytes if packet.part == FIRST else datagram.payload_bytes
    end_bytes = datagram.end_bytes if _has_header(datagram) else 0
    size = max(end_bytes - np.int64(datagram.header_bytes), known_bytes)
    # Sequence numbers keep a TCP segment from counting twice, so it is stated whole each time.
    packet.payload_bytes = size if datagram.protocol == TCP else size - datagram.payload_bytes
    packet.src_port, packet.dst_port = datagram.src_port, datagram.dst_port
    packet.protocol, packet.sequence = datagram.protocol, datagram.sequence
    packet.tcp_flags, packet.header_bytes = datagram.tcp_flags, datagram.header_bytes
    packet.part = FIRST if packet.part == FIRST else ADDITION
    datagram.payload_bytes = size
    datagram.tcp_flags &= 0xFF ^ URG


@inlined
def _make_portless(packet: Record) -> None:
    packet.part, packet.src_port, packet.dst_port = WHOLE, NO_PORT, NO_PORT
    packet.payload_bytes -= packet.sequence


@kernel
def _join(packets: Array, datagrams: Array, orphans: Array) -> None:
    for row in range(len(packets)):
        packet = packets[row]
        if packet.part != WHOLE:
            datagram = _datagram_of(packet, datagrams)
            _update_datagram(packet, datagram)
            receiver = scramble(scramble(packet.dst_high) ^ packet.dst_low) & (len(orphans) - 1)
            if packet.part == FIRST:
                orphans[receiver] //= 2
            if datagram.has_first:
                _update_packet(datagram, packet)
            elif packet.protocol == UDP:
                orphans[receiver] += 1
                if orphans[receiver] > _MAX_ORPHANS:
                    _make_portless(packet)
