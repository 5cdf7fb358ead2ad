"""One capture file, from its bytes into a flow table."""

from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from nadscan.flow import Flows
from nadscan.inputs.capture.decode import (
    LINK_TYPES,
    OUTCOME_COUNT,
    SKIP_REASONS,
    UNKNOWN_LINK,
    decode,
)
from nadscan.inputs.capture.frames import BATCH_FRAMES, Container, read_frames
from nadscan.inputs.capture.records import PACKET
from nadscan.inputs.capture.table import FlowTable
from nadscan.inputs.report import InputReport


def read_capture(
    stream: BufferedIOBase, container: Container, table: FlowTable, report: InputReport
) -> Iterator[Flows]:
    """The flows that end while this capture is read. The rest stay in the table."""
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
        if len(retired := table.add(packets[:count])):
            yield retired
