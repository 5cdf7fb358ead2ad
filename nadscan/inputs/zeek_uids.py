"""Look up the Zeek uids of flows. They are stored apart because few are ever needed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nadscan.core.columns import by_column
from nadscan.core.flow import Flows, concat_flows
from nadscan.core.hashes import flow_hashes, is_in_sorted
from nadscan.engine.store import IN_MEMORY, Store, StoredArray, StoredObject, read_concatenated

if TYPE_CHECKING:
    import pyarrow as pa

    from nadscan.inputs.logs.records import LogBatch

# Other values are dropped, so that a uid is safe in a shell command or a spreadsheet.
_UID = re.compile(r"[0-9A-Za-z]{1,40}")


@dataclass(frozen=True)
class UidPart:
    hashes: StoredArray  # From `flow_hashes`.
    uids: "StoredObject[pa.Array]"
    first_us: int
    last_us: int


def uid_part(batches: Sequence["LogBatch"], store: Store = IN_MEMORY) -> UidPart | None:
    """Store the uids of these batches, whose start times must already be resolved."""
    import pyarrow as pa

    with_uids = [batch for batch in batches if batch.uids is not None and len(batch.records)]
    if not with_uids:
        return None
    flows = by_column(concat_flows([batch.records.flows for batch in with_uids]))
    times_us, hashes = flows["start_us"], store.put(flow_hashes(flows))
    uids = store.put_object(pa.concat_arrays([batch.uids for batch in with_uids]))
    return UidPart(hashes, uids, int(times_us.min()), int(times_us.max()))


class Uids:
    def __init__(self) -> None:
        self._parts: list[UidPart] = []

    def __len__(self) -> int:
        return sum(len(part.hashes) for part in self._parts)

    def add(self, part: UidPart | None) -> None:
        self._parts += [part] if part else []

    def keep_only(self, needed: Sequence[Flows]) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        if parts := self._parts:
            hashes = read_concatenated([part.hashes for part in parts], np.dtype(np.int64))
            wanted = pa.array(np.concatenate(list(map(flow_hashes, needed))))
            is_kept = np.asarray(pc.is_in(pa.array(hashes), wanted))
            uids = pa.concat_arrays([part.uids.read() for part in parts]).filter(is_kept)
            span_us = min(part.first_us for part in parts), max(part.last_us for part in parts)
            kept = UidPart(IN_MEMORY.put(hashes[is_kept]), IN_MEMORY.put_object(uids), *span_us)
            self._parts = [kept]

    def of(self, flows: Flows) -> list[str | None]:
        """Return each flow's uid. This may read every uid, so ask for many flows at once."""
        keys = flow_hashes(flows)
        found: dict[int, str] = {}
        for part in self._parts:
            is_near = (part.first_us <= flows["start_us"]) & (flows["start_us"] <= part.last_us)
            if not is_near.any():
                continue
            hashes = part.hashes.read()
            rows = np.flatnonzero(is_in_sorted(hashes, np.sort(keys[is_near])))
            uids = part.uids.read().take(rows).to_pylist() if len(rows) else []
            for key, uid in zip(hashes[rows].tolist(), uids, strict=True):
                if uid and _UID.fullmatch(uid):
                    found[key] = min(uid, found.get(key, uid))  # min() ignores row order.
        return [found.get(key) for key in keys.tolist()]
