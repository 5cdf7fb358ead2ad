"""Zeek's names for connections, kept beside the flows because few of them are ever asked for."""

import re
from typing import TYPE_CHECKING

import numpy as np

from nadscan.addresses import flow_numbers
from nadscan.flow import Array, Flows

if TYPE_CHECKING:
    import pyarrow as pa

# Nothing else is passed on, so that a uid is safe in a shell command or a spreadsheet.
_UID = re.compile(r"[0-9A-Za-z]{1,40}")


class Uids:
    def __init__(self) -> None:
        self._parts: list[tuple[Array, pa.Array]] = []

    def __len__(self) -> int:
        return sum(len(numbers) for numbers, _ in self._parts)

    def add(self, flows: Flows, uids: "pa.Array") -> None:
        self._parts.append((flow_numbers(flows), uids))

    def keep_only(self, flows: Flows) -> None:
        import pyarrow as pa

        if self._parts:
            numbers, uids = zip(*self._parts, strict=True)
            is_kept = np.isin(joined := np.concatenate(numbers), flow_numbers(flows))
            self._parts = [(joined[is_kept], pa.concat_arrays(uids).filter(is_kept))]

    def of(self, flows: Flows) -> list[str | None]:
        """It takes a pass over all uids, so ask for many flows at once."""
        wanted = flow_numbers(flows)
        found: dict[int, str] = {}
        ordered = np.sort(wanted)
        for numbers, uids in self._parts if len(flows) else ():
            rows = np.flatnonzero(
                ordered.take(ordered.searchsorted(numbers), mode="clip") == numbers
            )
            for number, uid in zip(
                numbers[rows].tolist(), uids.take(rows).to_pylist(), strict=True
            ):
                if uid and _UID.fullmatch(uid):
                    found[number] = min(uid, found.get(number, uid))  # Whatever the rows' order.
        return [found.get(number) for number in wanted.tolist()]
