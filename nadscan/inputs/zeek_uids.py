"""Zeek's names for connections, kept beside the flows because few of them are ever asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.core.hashes import flow_hashes, is_in_sorted
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, StoredObject, read_concatenated

if TYPE_CHECKING:
    import pyarrow as pa

    from nadscan.inputs.logs.records import LogBatch

# Nothing else is passed on, so that a uid is safe in a shell command or a spreadsheet.
_UID = re.compile(r"[0-9A-Za-z]{1,40}")


@dataclass(frozen=True)
class UidPart:
    numbers: StoredArray  # The flows' own.
    uids: "StoredObject[pa.Array]"
    first_us: int
    last_us: int


def uid_part(batches: Sequence["LogBatch"], store: Store = IN_MEMORY) -> UidPart | None:
    """From batches that have their times."""
    import pyarrow as pa

    named = [batch for batch in batches if batch.uids is not None and len(batch.records)]
    if not named:
        return None
    times_us = np.concatenate([batch.records.flows["start_us"] for batch in named])
    numbers = store.put(np.concatenate([flow_hashes(batch.records.flows) for batch in named]))
    uids = store.put_object(pa.concat_arrays([batch.uids for batch in named]))
    return UidPart(numbers, uids, int(times_us.min()), int(times_us.max()))


class Uids:
    def __init__(self) -> None:
        self._parts: list[UidPart] = []

    def __len__(self) -> int:
        return sum(len(part.numbers) for part in self._parts)

    def add(self, part: UidPart | None) -> None:
        self._parts += [part] if part else []

    def keep_only(self, flows: Flows) -> None:
        import pyarrow as pa

        if parts := self._parts:
            numbers = read_concatenated([part.numbers for part in parts], np.dtype(np.int64))
            is_kept = np.isin(numbers, flow_hashes(flows))
            uids = pa.concat_arrays([part.uids.read() for part in parts]).filter(is_kept)
            span_us = min(part.first_us for part in parts), max(part.last_us for part in parts)
            self._parts = [
                UidPart(IN_MEMORY.put(numbers[is_kept]), IN_MEMORY.put_object(uids), *span_us)
            ]

    def of(self, flows: Flows) -> list[str | None]:
        """It may take a pass over all uids, so ask for many flows at once."""
        wanted = flow_hashes(flows)
        found: dict[int, str] = {}
        for part in self._parts:
            is_near = (part.first_us <= flows["start_us"]) & (flows["start_us"] <= part.last_us)
            for number, uid in _named(part, np.sort(wanted[is_near])):
                if uid and _UID.fullmatch(uid):
                    found[number] = min(uid, found.get(number, uid))  # Whatever the rows' order.
        return [found.get(number) for number in wanted.tolist()]


def _named(part: UidPart, wanted: Array) -> list[tuple[int, str | None]]:
    if not len(wanted):
        return []
    numbers = part.numbers.read()
    rows = np.flatnonzero(is_in_sorted(numbers, wanted))
    uids = part.uids.read().take(rows).to_pylist() if len(rows) else []
    return list(zip(numbers[rows].tolist(), uids, strict=True))
