"""Copy some of the packets in captures to a new capture, with their bytes and times unchanged."""

import heapq
import struct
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

    `is_wanted` gets decoded packets. They are first put aside, as the header depends on them all.
    """
    with ExitStack() as stack:
        files = [one for one in unpack_archives(sources, workers, stack) if isinstance(one, Source)]
        spool = stack.enter_context(
            (stack.enter_context(workers.temporary_folder()) / "packets").open("w+b")
        )
        copies, runs, link_types, has_ns = find_duplicates(files), [], set[int](), False
        for source in (one for one in files if one not in copies):
            first = spool.tell()
            for frame in _wanted_frames(source, is_wanted):
                link_types.add(frame.link_type)
                has_ns |= frame.time_ns % 1000 > 0
                spool.write(
                    _SPOOLED.pack(*divmod(frame.time_ns, _SECOND_NS), *frame[1:3], len(frame.data))
                    + frame.data
                )
            runs.append(_spooled_frames(spool, first, spool.tell()))
        frames = heapq.merge(*runs, key=lambda frame: frame.time_ns)
        if len(link_types) > 1:
            return _write_pcapng(frames, sorted(link_types), file)
        return _write_pcap(frames, min(link_types, default=1), has_ns, file)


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


def _write_pcap(frames: Iterator[Frame], link_type: int, has_ns: bool, file: IO[bytes]) -> int:
    file.write(pcap.file_header(link_type, _SNAP_BYTES, has_ns))
    count, tick_ns = 0, 1 if has_ns else 1000
    for count, (time_ns, _, wire_bytes, data) in enumerate(frames, 1):  # noqa: B007
        seconds, rest_ns = divmod(time_ns, _SECOND_NS)
        file.write(pcap.frame_record(seconds % 2**32, rest_ns // tick_ns, data, wire_bytes))
    return count


def _write_pcapng(frames: Iterator[Frame], link_types: list[int], file: IO[bytes]) -> int:
    def write(kind: int, body: bytes) -> None:
        body += bytes(-len(body) % 4)
        length = struct.pack("<I", len(body) + 12)
        file.write(struct.pack("<I", kind) + length + body + length)

    write(pcapng.SECTION, struct.pack("<IHHq", pcapng.BYTE_ORDER_MAGIC, 1, 0, -1))
    for link_type in link_types:
        body = struct.pack("<HHIHHB3xI", link_type, 0, 0, pcapng.RESOLUTION_OPTION, 1, 9, 0)
        write(pcapng.INTERFACE, body)
    count = 0
    for count, (time_ns, link_type, wire_bytes, data) in enumerate(frames, 1):  # noqa: B007
        ticks = divmod(time_ns % 2**64, 2**32)
        write(
            pcapng.PACKET,
            struct.pack("<5I", link_types.index(link_type), *ticks, len(data), wire_bytes) + data,
        )
    return count
