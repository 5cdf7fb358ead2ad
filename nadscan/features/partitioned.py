"""Compute the counters of flows whose look-back is too long to read along with them.

For each family of counters, the flows are partitioned by its host. Each partition is counted alone
and stored in order of time, so that a chunk's counters are one slice of each partition.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import by_column, rows_from
from nadscan.core.flow import Array, Flows
from nadscan.core.hashes import host_hashes
from nadscan.core.table import Table
from nadscan.engine.partitions import (
    PartitionedRows,
    hash_partitions,
    partition,
    partition_count,
    slices,
    split_into_tasks,
)
from nadscan.engine.store import Store, StoredArray, read_concatenated, view_concatenated
from nadscan.engine.workers import Workers
from nadscan.features import behaviour
from nadscan.features.counters import DERIVED, FAMILIES, Family
from nadscan.inputs.timeline import Chunk, Timeline, read_chunks

_MAX_BLOCK_VALUES = 1 << 24


class _Counters(NamedTuple):
    """Some flows of one partition: their rows in their chunks, and blocks of their counters."""

    rows: StoredArray
    # By feature names. A block has a row per chunk and feature. A large partition needs several.
    blocks: dict[tuple[str, ...], StoredArray]


def count_by_host(
    timeline: Timeline, targets: Sequence[Chunk], workers: Workers, store: Store
) -> Iterator[Callable[[], tuple[Flows, Table]]]:
    """For each of the consecutive chunks, yield a function that reads its flows and features."""
    bounds = np.array([*(chunk.first for chunk in targets), targets[-1].end])
    earlier = timeline.chunks[timeline.around(targets[0], behaviour.LOOK_BACK_US)][:-1]
    chunks, families = [*earlier, *targets], []
    count = partition_count(sum(map(len, chunks)))
    with workers.temporary_store() as temporary:
        partitioning = partial(_partition, targets[0].first_us, count, temporary)
        parts = workers.map(partitioning, split_into_tasks(chunks, map(len, chunks)))
        # One family at a time, as a flood's victim makes a huge partition in two of them.
        for family, own in zip(FAMILIES, zip(*parts, strict=True), strict=True):
            counting = partial(_count, family, bounds, store)
            families.append(list(workers.map(counting, filter(None, slices(own, count)))))
    for index, chunk in enumerate(targets):
        yield partial(_read, chunk, [list(_pieces_of(index, parts)) for parts in families])


def _read(chunk: Chunk, families: list[list[_Counters]]) -> tuple[Flows, Table]:
    flows = by_column(chunk.flows.view())
    counters = {name: values for parts in families for name, values in _in_order(parts)}
    return flows, behaviour.feature_table(flows, counters)


def _pieces_of(chunk_index: int, partitions: list[tuple[_Counters, Array]]) -> Iterator[_Counters]:
    for counters, offsets in partitions:
        first, end = offsets[chunk_index : chunk_index + 2].tolist()
        if first < end:
            blocks = {
                names: block.slice(first * len(names), end * len(names))
                for names, block in counters.blocks.items()
            }
            yield _Counters(counters.rows.slice(first, end), blocks)


def _partition(
    first_us: int, count: int, store: Store, chunks: list[Chunk]
) -> list[PartitionedRows]:
    """Return, for each family, the columns that it reads of the flows within its reach."""
    flows, found = by_column(read_chunks(chunks)), []
    for family in FAMILIES:
        oldest = int(flows["start_us"].searchsorted(first_us - family.reach_us))
        columns = by_column(rows_from(flows, oldest), DERIVED)
        named = {name: columns[name] for name in family.columns}
        named["index"] = np.arange(chunks[-1].end - len(columns), chunks[-1].end)
        names = sorted(named, key=lambda name: -named[name].itemsize)  # So that none needs padding.
        rows = np.empty(len(columns), np.dtype([(name, named[name].dtype) for name in names], True))
        for name, column in named.items():
            rows[name] = column
        ids = hash_partitions(host_hashes(columns, family.host), count)
        found.append(partition(rows, ids, count, store))
    return found


def _count(
    family: Family, bounds: Array, store: Store, parts: list[StoredArray]
) -> tuple[_Counters, Array]:
    """Return a partition's counters, and the offset at which each chunk begins in them."""
    rows = read_concatenated(parts, parts[0].dtype)
    first = bisect_left(rows["index"], bounds[0])
    windows, indices = family.windows(rows, first), rows["index"][first:].copy()
    del rows
    offsets = indices.searchsorted(bounds)
    chunk_rows = store.put((indices - np.repeat(bounds[:-1], np.diff(offsets))).astype(np.int32))
    blocks, waiting = {}, dict[str, Array]()
    for names, count in windows if len(indices) else ():
        waiting |= zip(names, count(), strict=True)
        if len(waiting) * len(indices) > _MAX_BLOCK_VALUES:
            blocks[tuple(waiting)], waiting = store.put(_block(waiting, offsets)), {}
    if waiting:
        blocks[tuple(waiting)] = store.put(_block(waiting, offsets))
    return _Counters(chunk_rows, blocks), offsets


def _block(values_by_name: dict[str, Array], offsets: Array) -> Array:
    spans, columns = pairwise(offsets.tolist()), values_by_name.values()
    return np.concatenate([values[first:end] for first, end in spans for values in columns])


def _in_order(parts: list[_Counters]) -> Iterator[tuple[str, Array]]:
    rows = read_concatenated([part.rows for part in parts], np.dtype(np.int32))
    names = [name for block_names in parts[0].blocks for name in block_names]
    matrix, order = np.empty((len(names), len(rows)), np.float32), np.empty(len(rows), np.intp)
    order[rows] = np.arange(len(rows))
    blocks = (view_concatenated(list(part.blocks.values()), matrix.dtype) for part in parts)
    by_feature = zip(*(block.reshape(len(names), -1) for block in blocks), strict=True)
    for row, pieces in zip(matrix, by_feature, strict=True):
        np.concatenate(pieces).take(order, out=row, mode="wrap")  # That mode needs no buffer.
    return zip(names, matrix, strict=True)
