"""One capture file, from its bytes to packets."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from nadscan.core.flow import Array
from nadscan.inputs.accounting import DAMAGED_RECORD, NOT_IP, InputReport
from nadscan.inputs.capture import records
from nadscan.inputs.capture.decode import decode
from nadscan.inputs.capture.frames import BATCH_FRAMES, Container, read_frames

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


def read_packets(
    stream: BufferedIOBase, container: Container, report: InputReport
) -> Iterator[Array]:
    """Batches of packets, each overwritten by the next."""
    report.kind, report.position_unit = container.name, "packet"

    def on_damage(reason: str, byte: int) -> None:
        report.reached += 1  # However many packets the stretch held, it counts as one.
        report.lose(reason, 1, report.reached, f"from byte {byte:,}")

    packets = np.empty(BATCH_FRAMES, records.PACKET)
    for data, frames in read_frames(stream, container, on_damage):
        outcomes = np.empty(len(frames), np.uint8)
        count = decode(data, frames, packets, outcomes)
        _account(frames, outcomes, report)
        yield packets[:count]
    bad = report.skipped[_BAD_HEADERS]
    if bad > min(report.used, _STRAY_PACKETS + _STRAY_SHARE * report.reached):
        report.fail("many packets lack whole headers. Capture with a snap length of 192 or more")


def _account(frames: Array, outcomes: Array, report: InputReport) -> None:
    numbers = np.arange(report.reached + 1, report.reached + 1 + len(frames))
    report.reached += len(frames)
    counts = np.bincount(outcomes, minlength=records.OUTCOME_COUNT).tolist()
    is_used = outcomes == records.DECODED
    report.use(frames["time_us"][is_used], numbers[is_used])
    for outcome, reason in _SKIPPED.items():
        report.skip(reason, counts[outcome])
    for outcome, reason in _LOST.items():
        if counts[outcome]:
            report.lose_at(reason, numbers[outcomes == outcome])
    if counts[records.UNKNOWN_LINK]:
        link_types = np.where(outcomes == records.UNKNOWN_LINK, frames["link_type"], -1)
        for link_type in np.setdiff1d(link_types, -1):
            report.lose_at(f"unsupported link type {link_type}", numbers[link_types == link_type])
