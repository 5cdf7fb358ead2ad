"""Capture from a network interface with scapy, and present the packets as a pcap stream."""

import errno
import logging
import socket
import struct
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from nadscan.core.errors import InputError
from nadscan.core.flow import SECOND_US
from nadscan.core.formatting import list_briefly
from nadscan.inputs.capture import pcap
from nadscan.inputs.live.streams import LiveStream

_SNAP_BYTES = 2048  # Enough for the name in a TLS ClientHello or an HTTP request.
_BUFFER_BYTES = 64 << 20
_MAX_PACKETS = 1000  # Per read.
_RAW_IP = 101

# From Linux's <asm/socket.h> and <linux/if_packet.h>.
_SO_RCVBUFFORCE, _SOL_PACKET, _PACKET_STATISTICS, _PACKET_IGNORE_OUTGOING = 33, 263, 6, 23


class Interface(LiveStream):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._socket = _listen(name)
        self._dropped = 0
        self._unread = pcap.file_header(_link_type(self._socket), _SNAP_BYTES)

    def _receive(self, max_bytes: int, wait_s: float) -> bytes:
        records: list[bytes] = []
        while len(records) < _MAX_PACKETS and self._socket.select([self._socket], wait_s):
            wait_s = 0
            try:
                _, frame, time_s = self._socket.recv_raw()
            except OSError as error:
                if error.errno != errno.ENETDOWN:
                    raise
                break  # The link may come back.
            if frame:
                seconds, us = divmod(round((time_s or time.time()) * SECOND_US), SECOND_US)
                records.append(pcap.frame_record(seconds, us, frame[:_SNAP_BYTES], len(frame)))
        if not records and self.name not in (name for _, name in socket.if_nameindex()):
            raise OSError(errno.ENODEV, "the interface is gone")
        return b"".join(records)

    def dropped_packets(self) -> int | None:
        if isinstance(self._socket.ins, socket.socket):  # Linux counts from one call to the next.
            statistics = self._socket.ins.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8)
            return int(struct.unpack("II", statistics)[1])
        if hasattr(self._socket, "get_stats"):  # BPF counts from the start.
            before, self._dropped = self._dropped, self._socket.get_stats()[1] or self._dropped
            return self._dropped - before
        return None

    def close(self) -> None:
        with suppress(OSError):
            self._socket.close()


def _listen(name: str) -> Any:
    logging.getLogger("scapy").setLevel(logging.ERROR)
    import_module("scapy.layers.inet6")  # Importing it registers the link types with scapy.
    from scapy.config import conf
    from scapy.error import Scapy_Exception

    names = [known for _, known in socket.if_nameindex()]
    if name not in names:
        raise InputError(f"no such interface. There are: {list_briefly(names, 20)}")
    try:
        listener = conf.L2listen(iface=name, promisc=True)
    except (OSError, Scapy_Exception) as error:
        if isinstance(error, PermissionError) or "Permission denied" in str(error):
            raise InputError(
                "capturing needs root, or the capability CAP_NET_RAW. To give those to tcpdump "
                f"alone: sudo tcpdump -U -i {name} -w - | nadscan scan -"
            ) from None
        raise InputError(f"capturing failed: {error}") from None
    if sys.platform == "linux":
        # The first is capped by the system's limit, and the second needs CAP_NET_ADMIN.
        for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
            with suppress(OSError):
                listener.ins.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        if name == conf.loopback_name:  # It shows every packet twice, leaving and arriving.
            listener.ins.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
    return listener


def _link_type(listener: Any) -> int:
    from scapy.config import conf

    layer = listener.LL if hasattr(listener, "LL") else listener.guessed_cls
    is_raw_ip = layer.__name__ in ("IP", "IPv6", "IPv46")
    if not is_raw_ip and layer not in conf.l2types.layer2num:
        listener.close()
        raise InputError("its link type is unknown. Try: tcpdump -U -i NAME -w - | nadscan scan -")
    return _RAW_IP if is_raw_ip else int(conf.l2types.layer2num[layer])
