"""Every flow of every reported incident, as tables to export."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nadscan.incidents.activity import MEMBER
from nadscan.outputs.flows import flow_tables
from nadscan.result import ScanResult

# A model file may name a class anything, and a spreadsheet must not take that for a formula.
_UNSAFE = re.compile(r"^-|[^\w-]")


def flagged_tables(result: ScanResult) -> Iterator[pa.Table]:
    """In order of time, and as the input has them."""
    parts = [incident.activity.members for incident in result.incidents]
    members = np.concatenate([np.empty(0, MEMBER), *parts])
    order = np.argsort(members["place"])
    owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))[order]
    flows = result.reading.flows.take(members["place"][order])
    names = [_UNSAFE.sub("_", incident.class_name) for incident in result.incidents]
    added = {
        "class": pa.array(names, pa.string()).take(owners),
        "score": pa.array(members["score"][order]),
        "incident": pa.array([one.id for one in result.incidents], pa.string()).take(owners),
    }
    if uids := result.reading.uids:
        added["uid"] = pa.array(uids.of(flows), pa.string())
    first = 0
    for table in flow_tables(flows):
        own = {name: column.slice(first, len(table)) for name, column in added.items()}
        yield pa.table(dict(zip(table.column_names, table.columns, strict=True)) | own)
        first += len(table)
