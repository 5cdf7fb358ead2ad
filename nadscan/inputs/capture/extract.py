"""Copy some of the packets in captures to a new capture, with their bytes and times unchanged."""

import heapq
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import Array, Mask
from nadscan.engine.workers import Workers
from nadscan.inputs.archives import unpack_archives
from nadscan.inputs.capture import pcap, pcapng, records
from nadscan.inputs.capture.decode import decode
from nadscan.inputs.capture.reader import BATCH_FRAMES, container_for, read_frames
from nadscan.inputs.capture.tunnels import new_streaks
from nadscan.inputs.duplicates import find_duplicates
from nadscan.inputs.sources import Source, open_source

_SECOND_NS, _SNAP_BYTES = 10**9, 262_144
_SPOOLED = struct.Struct("<qIIII")


class Frame(NamedTuple):
    time_ns: int
    link_type: int
    wire_bytes: int
    data: bytes


def extract(
    sources: Sequence[Source], is_wanted: Callable[[Array], Mask], workers: Workers, file: IO[bytes]
) -> int:
    """Write pcap, or pcapng if the packets have several link types. Return their number.

    `is_wanted` gets decoded packets. The frames are spooled first, as the header depends on them.
    """
    with ExitStack() as stack:
        files = [one for one in unpack_archives(sources, workers, stack) if isinstance(one, Source)]
        folder = stack.enter_context(workers.temporary_folder())
        spool = stack.enter_context((folder / "packets").open("w+b"))
        copies, runs, link_types, has_ns = find_duplicates(files), [], Counter[int](), False
        for source in (one for one in files if one not in copies):
            first = spool.tell()
            for time_ns, link_type, wire_bytes, data in _wanted_frames(source, is_wanted):
                link_types[link_type] += 1
                has_ns |= time_ns % 1000 > 0
                when = divmod(time_ns, _SECOND_NS)
                spool.write(_SPOOLED.pack(*when, link_type, wire_bytes, len(data)) + data)
            runs.append(_spooled_frames(spool, first, spool.tell()))
        frames = heapq.merge(*runs, key=lambda frame: frame.time_ns)
        if len(link_types) > 1:
            file.writelines(_as_pcapng(frames, sorted(link_types)))
        else:
            file.writelines(_as_pcap(frames, min(link_types, default=1), has_ns))
        return link_types.total()


def _spooled_frames(spool: IO[bytes], at: int, end: int) -> Iterator[Frame]:
    while at < end:
        spool.seek(at)
        seconds, rest_ns, link_type, wire_bytes, size = _SPOOLED.unpack(spool.read(_SPOOLED.size))
        at += _SPOOLED.size + size
        yield Frame(seconds * _SECOND_NS + rest_ns, link_type, wire_bytes, spool.read(size))


def _wanted_frames(source: Source, is_wanted: Callable[[Array], Mask]) -> Iterator[Frame]:
    packets, streaks = np.empty(BATCH_FRAMES, records.PACKET), new_streaks()
    with suppress(InputError), open_source(source) as stream:  # The scan has reported any damage.
        container = container_for(stream.head)
        for data, frames in read_frames(stream, container, lambda *_: None) if container else ():
            outcomes = np.empty(len(frames), np.uint8)
            count = decode(data, frames, packets, outcomes, streaks)
            decoded = frames[np.isin(outcomes, (records.DECODED, records.LATER_FRAGMENT))]
            rows = decoded[is_wanted(packets[:count])].tolist()
            for time_us, rest_ns, at, size, wire_bytes, link_type in rows:
                time_ns = max(time_us * 1000 + rest_ns, 0)
                yield Frame(time_ns, link_type, wire_bytes, data[at : at + size].tobytes())


def _as_pcap(frames: Iterator[Frame], link_type: int, has_ns: bool) -> Iterator[bytes]:
    yield pcap.file_header(link_type, _SNAP_BYTES, has_ns)
    for time_ns, _, wire_bytes, data in frames:
        seconds, rest_ns = divmod(time_ns, _SECOND_NS)
        fraction = rest_ns if has_ns else rest_ns // 1000
        yield pcap.frame_record(seconds % 2**32, fraction, data, wire_bytes)


def _as_pcapng(frames: Iterator[Frame], link_types: list[int]) -> Iterator[bytes]:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        length = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + length + body + length

    yield block(pcapng.SECTION, struct.pack("<IHHq", pcapng.BYTE_ORDER_MAGIC, 1, 0, -1))
    for link_type in link_types:
        body = struct.pack("<HHIHHB3xI", link_type, 0, 0, pcapng.RESOLUTION_OPTION, 1, 9, 0)
        yield block(pcapng.INTERFACE, body)
    for time_ns, link_type, wire_bytes, data in frames:
        ticks = divmod(time_ns % 2**64, 2**32)
        header = struct.pack("<5I", link_types.index(link_type), *ticks, len(data), wire_bytes)
        yield block(pcapng.PACKET, header + data)
