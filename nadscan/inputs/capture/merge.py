"""Merge the packets of several captures, such as a tap's two files, in order of time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from nadscan.core.flow import NO_TIME, Array, concat_rows, opaque
from nadscan.core.hashes import combine_hashes
from nadscan.inputs.capture.records import FIRST, PACKET

MAX_OPEN_AT_ONCE = 64  # Further overlapping captures wait their turn, to spare file descriptors.
_RECENT_PACKETS = 4096  # In order of time, a copy follows its original far more closely than this.
_BATCH_PACKETS = 1 << 15

_ADDRESS_FIELDS = ("src_high", "src_low", "dst_high", "dst_low")
_IP_FIELDS = ("time_us", "datagram_id", *_ADDRESS_FIELDS, "protocol", "payload_bytes")
_TRANSPORT_FIELDS = ("src_port", "dst_port", "sequence", "tcp_flags")

_Captures = Sequence[tuple[int, Iterator[Array]]]  # Each capture's first time, and its batches.


def merge_by_time(captures: _Captures, on_copies: Callable[[int, int], None]) -> Iterator[Array]:
    """Drop copies: packets with the same headers and microsecond as one in another capture.

    `on_copies` gets the capture's index and a count.
    """
    hashes, owners = np.empty((2, 0), np.int64)  # Of recent packets, and who had each first.
    was_shared = False
    for parts, is_shared in _next_parts(captures):
        if not (is_shared or was_shared):
            yield from parts.values()
            continue
        was_shared = is_shared
        packets = concat_rows(list(parts.values()), PACKET)
        order = np.argsort(packets["time_us"], kind="stable")
        packets = packets.take(order)
        origins = np.repeat(list(parts), list(map(len, parts.values())))[order]
        hashes = np.append(hashes[-_RECENT_PACKETS:], _packet_hashes(packets))
        _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
        owners = np.append(owners[-_RECENT_PACKETS:], origins)[firsts][groups]
        is_copy = (origins != owners[-len(origins) :]) & (packets["time_us"] != NO_TIME)
        counted = origins[is_copy & (packets["part"] <= FIRST)]
        for origin, count in zip(*np.unique(counted, return_counts=True), strict=True):
            on_copies(int(origin), int(count))
        yield packets.compress(~is_copy)


def in_batches(parts: Iterator[Array]) -> Iterator[Array]:
    """Copy the packets into batches that are large enough to hand to another thread."""
    batch, size = np.empty(_BATCH_PACKETS, PACKET), 0
    for part in parts:
        if size + len(part) > len(batch):
            yield batch[:size]
            batch, size = np.empty(max(_BATCH_PACKETS, len(part)), PACKET), 0
        opaque(batch)[size : size + len(part)] = opaque(part)
        size += len(part)
    yield batch[:size]


def _next_parts(captures: _Captures) -> Iterator[tuple[dict[int, Array], bool]]:
    """Yield the next packets by capture index, and whether several captures are open.

    A capture is opened only when the merge reaches its first time.
    """
    waiting = deque(sorted(range(len(captures)), key=lambda index: captures[index][0]))
    heads: dict[int, Array] = {}

    def advance(index: int) -> None:
        heads.pop(index, None)
        if (batch := next(filter(len, captures[index][1]), None)) is not None:
            heads[index] = batch

    while heads or waiting:
        earliest = min(heads, key=lambda index: heads[index]["time_us"][-1], default=None)
        if earliest is None:
            advance(waiting.popleft())
            continue
        until_us = heads[earliest]["time_us"][-1]
        if waiting and captures[waiting[0]][0] <= until_us and len(heads) < MAX_OPEN_AT_ONCE:
            advance(waiting.popleft())
            continue
        parts = {earliest: heads[earliest]}
        for index, head in list(heads.items()):
            # Counting, rather than searching, copes with times that are not quite in order.
            due = 0 if index == earliest else int(np.count_nonzero(head["time_us"] <= until_us))
            if due := min(due, len(head) - 1):
                parts[index], heads[index] = head[:due], head[due:]
        yield parts, len(heads) > 1
        advance(earliest)


def _packet_hashes(packets: Array) -> Array:
    has_transport = packets["part"] <= FIRST  # In a later fragment, those fields are stale.
    columns = [packets[name] for name in _IP_FIELDS]
    columns += [packets[name] * has_transport for name in _TRANSPORT_FIELDS]
    return reduce(combine_hashes, columns)
