"""Every flow of every reported incident, as tables to export."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nadscan.flow import join_rows
from nadscan.incidents.activity import MEMBER
from nadscan.outputs.flows import flow_table
from nadscan.result import ScanResult

_TABLE_ROWS = 1 << 18
# A model file may name a class anything, and a spreadsheet must not take that for a formula.
_UNSAFE = re.compile(r"^-|[^\w-]")


def flagged_tables(result: ScanResult) -> Iterator[pa.Table]:
    """In order of time, and as the input has them."""
    parts = [incident.activity.members for incident in result.incidents]
    members = join_rows(parts, MEMBER)
    order = np.argsort(members["place"])
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
    names = pa.array([_UNSAFE.sub("_", one.class_name) for one in result.incidents], pa.string())
    ids = pa.array([one.id for one in result.incidents], pa.string())
    for first in range(0, max(len(order), 1), _TABLE_ROWS):
        rows = order[first : first + _TABLE_ROWS]
        flows = result.reading.timeline.take(members["place"][rows])
        added = {
            "class": names.take(owners[rows]),
            "score": pa.array(members["score"][rows]),
            "incident": ids.take(owners[rows]),
        }
        if uids := result.reading.uids:
            added["uid"] = pa.array(uids.of(flows), pa.string())
        table = flow_table(flows)
        yield pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)
