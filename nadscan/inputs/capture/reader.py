"""Read the frames and packets of one capture, from a stream that need not be seekable."""

from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import Protocol

import numpy as np

from nadscan.core.errors import InputError, Stopped
from nadscan.core.flow import Array
from nadscan.inputs.accounting import CUT_OFF, DAMAGED_RECORD, NOT_IP, InputReport
from nadscan.inputs.capture import pcap, pcapng, records
from nadscan.inputs.capture.decode import decode
from nadscan.inputs.capture.payloads.reader import PayloadReader
from nadscan.inputs.capture.records import FRAME
from nadscan.inputs.capture.senders import Senders
from nadscan.inputs.capture.tunnels import new_streaks
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.sources import MAX_DAMAGE_BYTES

BATCH_FRAMES = 8192
CHUNK_BYTES = 1 << 20  # Small enough to be in the processor's cache when it is decoded.
_MAX_WAITING_NAMES = 10_000

_BAD_HEADERS = "headers cut short or malformed"
_STRAY_PACKETS, _STRAY_SHARE = 10, 0.01  # Any network has a few malformed ones.
_SKIPPED = {
    records.NOT_IP: NOT_IP,
    records.BAD_HEADERS: _BAD_HEADERS,
    records.LATER_FRAGMENT: "later IP fragment",
}
_LOST = {
    records.DAMAGED: DAMAGED_RECORD,
    records.TOO_DEEP: f"more than {records.MAX_TUNNELS} tunnels deep",
    records.ENCRYPTED_WIFI: "encrypted Wi-Fi frame",
    records.AGGREGATED_WIFI: "aggregated Wi-Fi frame (A-MSDU)",
}


class Container(Protocol):
    """A capture format. In both methods, `at_end` says that no more bytes will follow `data`."""

    name: str

    def split(self, data: Array, at: int, at_end: bool, frames: Array) -> tuple[int, int, bool]:
        """Fill `frames` from `at` on. Return the count, the new offset and whether it is damaged.

        The offset does not move when more bytes are needed.
        """

    def find(self, data: Array, at: int, at_end: bool) -> tuple[int, bool]:
        """Search past damage. Return the offset reached, and whether a valid record is there."""


def container_for(head: bytes) -> Container | None:
    """Return a reader for the capture that starts with these bytes, or None if there is none."""
    if head[:4] in pcap.MAGICS:
        return pcap.Pcap()
    return pcapng.Pcapng() if head.startswith(pcapng.MAGIC) else None


def read_frames(  # noqa: C901
    stream: BufferedIOBase, container: Container, on_damage: Callable[[str, int], None]
) -> Iterator[tuple[Array, Array]]:
    """Yield chunks of bytes with the frames in them. Each pair is overwritten by the next.

    `on_damage` gets the reason and the offset of each byte range that is skipped.
    """
    buffer = np.empty(pcapng.MAX_BLOCK_BYTES + CHUNK_BYTES, np.uint8)
    frames = np.empty(BATCH_FRAMES, FRAME)
    filled = dropped = 0
    damage: tuple[str, int] | None = None
    at_end = was_stopped = False
    while not at_end:
        try:
            size = stream.readinto1(buffer[filled : filled + CHUNK_BYTES].data)
        except Stopped:
            size, was_stopped = 0, True
        filled, at_end = filled + size, not size
        data, at = buffer[:filled], 0
        while at < filled:
            if damage:
                at, is_found = container.find(data, at, at_end)
                if not is_found:
                    break
                on_damage(DAMAGED_RECORD, damage[1])
            count, next_at, is_damaged = container.split(data, at, at_end, frames)
            if count:
                yield data, frames[:count]
            joined = container_for(data[next_at : next_at + 4].tobytes()) if is_damaged else None
            if joined and joined.name != container.name:
                container, damage, at = joined, None, next_at
            elif is_damaged or (at_end and next_at == at):
                damage = DAMAGED_RECORD if is_damaged else CUT_OFF, dropped + next_at
                at = next_at + 1
            else:
                damage, at, is_waiting = None, next_at, next_at == at
                if is_waiting:
                    break
        if at:
            filled, dropped = filled - at, dropped + at
            buffer[:filled] = data[at:]
        if damage and dropped - damage[1] > MAX_DAMAGE_BYTES:
            on_damage(*damage)
            raise InputError(f"no record within {MAX_DAMAGE_BYTES >> 20} MB of the damage")
    if damage and not (was_stopped and damage[0] == CUT_OFF):  # Stopping caused that cut.
        on_damage(*damage)


def read_packets(
    stream: BufferedIOBase,
    container: Container,
    report: InputReport,
    on_names: Callable[[Sightings], None],
    is_live: bool,  # If set, names are passed on with their batch.
) -> Iterator[Array]:
    """Yield batches of packets. Each batch is overwritten by the next."""
    report.kind, report.position_unit = container.name, "packet"

    def on_damage(reason: str, byte: int) -> None:
        report.reached += 1  # A damaged byte range counts as one packet, however many it held.
        report.lose(reason, 1, report.reached, f"from byte {byte:,}")

    packets, streaks = np.empty(BATCH_FRAMES, records.PACKET), new_streaks()
    payloads, senders = PayloadReader(BATCH_FRAMES), Senders(BATCH_FRAMES)
    try:
        for data, frames in read_frames(stream, container, on_damage):
            outcomes = np.empty(len(frames), np.uint8)
            count = decode(data, frames, packets, outcomes, streaks)
            _report_outcomes(frames, outcomes, report)
            payloads.read(data, packets[:count])
            payloads.names.leases += senders.read(data, frames)
            if len(payloads.names) > (0 if is_live else _MAX_WAITING_NAMES):
                on_names(payloads.take_sightings())
            yield packets[:count]
    finally:  # The names before any damage count too.
        if len(payloads.names):
            on_names(payloads.take_sightings())
    bad = report.skipped[_BAD_HEADERS]
    if bad > min(report.used, _STRAY_PACKETS + _STRAY_SHARE * report.reached):
        report.fail("many packets lack whole headers. Capture with a snap length of 192 or more")


def _report_outcomes(frames: Array, outcomes: Array, report: InputReport) -> None:
    positions = np.arange(report.reached + 1, report.reached + 1 + len(frames))
    report.reached += len(frames)
    counts = np.bincount(outcomes, minlength=records.OUTCOME_COUNT).tolist()
    is_used = outcomes == records.DECODED
    report.use(frames["time_us"][is_used], positions[is_used])
    for outcome, reason in _SKIPPED.items():
        report.skip(reason, counts[outcome])
    for outcome, reason in _LOST.items():
        if counts[outcome]:
            report.lose_at(reason, positions[outcomes == outcome])
    if counts[records.UNKNOWN_LINK]:
        link_types = np.where(outcomes == records.UNKNOWN_LINK, frames["link_type"], -1)
        for link_type in np.setdiff1d(link_types, -1):
            report.lose_at(f"unsupported link type {link_type}", positions[link_types == link_type])
