"""One capture file, from its bytes to packets."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from nadscan.flow import Array
from nadscan.inputs.capture.decode import (
    BAD_HEADERS,
    LINK_TYPES,
    OUTCOME_COUNT,
    SKIP_REASONS,
    UNKNOWN_LINK,
    decode,
)
from nadscan.inputs.capture.frames import BATCH_FRAMES, Container, read_frames
from nadscan.inputs.capture.records import PACKET
from nadscan.inputs.report import InputReport


def read_packets(
    stream: BufferedIOBase, container: Container, report: InputReport
) -> Iterator[Array]:
    """Batches of packets, each overwritten by the next."""
    report.kind, report.packets = container.name, 0
    packets = np.empty(BATCH_FRAMES, PACKET)
    for data, frames in read_frames(stream, container):
        outcomes = np.zeros(OUTCOME_COUNT, np.int64)
        count = decode(data, frames, packets, outcomes)
        report.packets += len(frames)
        report.use(packets["time_us"][:count])
        for outcome, reason in SKIP_REASONS.items():
            report.skip(reason, int(outcomes[outcome]))
        if outcomes[UNKNOWN_LINK]:
            link_types = frames["link_type"]
            for link_type in np.setdiff1d(link_types, LINK_TYPES):
                lost = int(np.sum(link_types == link_type))
                report.lose(f"unsupported link type {link_type}", lost)
        yield packets[:count]
    if not report.used and report.skipped[SKIP_REASONS[BAD_HEADERS]]:
        report.fail("no packet has whole headers. Capture with a snap length of 128 or more")
