"""A capture's frames, read one chunk at a time from a stream that need not seek."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import Protocol

import numpy as np

from nadscan.errors import InputError
from nadscan.flow import Array
from nadscan.inputs.capture import pcap, pcapng
from nadscan.inputs.capture.records import FRAME

BATCH_FRAMES = 8192
CHUNK_BYTES = 1 << 20  # Small enough to be in the processor's cache when it is decoded.


class Container(Protocol):
    name: str

    def split(self, data: Array, position: int, frames: Array) -> tuple[int, int]:
        """Fill `frames` from `position` on; return how many there are and the new position.

        The position stays where it is when more bytes are needed. Damage raises InputError,
        but only once the frames before it have been returned.
        """


def container_for(head: bytes) -> Container | None:
    """A reader for the capture that starts with these bytes, or None if it is not a capture."""
    if head[:4] in pcap.MAGICS:
        return pcap.Pcap()
    return pcapng.Pcapng() if head.startswith(pcapng.MAGIC) else None


def read_frames(stream: BufferedIOBase, container: Container) -> Iterator[tuple[Array, Array]]:
    """Pairs of bytes and the frames in them. Each pair is overwritten by the next."""
    buffer = np.empty(pcapng.LARGEST_BLOCK_BYTES + CHUNK_BYTES, np.uint8)
    frames = np.empty(BATCH_FRAMES, FRAME)
    filled = 0
    while size := stream.readinto1(buffer[filled : filled + CHUNK_BYTES].data):
        filled += size
        data, position = buffer[:filled], 0
        while True:
            count, next_position = container.split(data, position, frames)
            if next_position == position:
                break
            position = next_position
            if count:
                yield data, frames[:count]
        if position:
            filled -= position
            buffer[:filled] = data[position:]
    if filled:
        raise InputError("the capture is cut off in the middle of a record")
