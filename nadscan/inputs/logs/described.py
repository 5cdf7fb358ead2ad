"""Logs whose rows come with values of their own. These are held in memory."""

from collections.abc import Sequence

from nadscan.flow import Flows
from nadscan.inputs.logs.batch import Batch
from nadscan.inputs.logs.packet_list import flows_of_packets
from nadscan.inputs.logs.records import Records, join_records
from nadscan.table import Table, join_tables
from nadscan.timeline import order_of


def flows_of_described(batches: Sequence[Batch]) -> tuple[list[Flows], Table | None]:
    """The flows, and in the order of `timeline.in_order` the features of those that had any."""
    parts, features = [], None
    if listed := [batch for batch in batches if batch.lists_packets]:
        parts.append(flows_of_packets(*_joined(listed)))
    # A row's own counters are about the source that it names, so it is neither paired nor turned.
    if counted := [batch for batch in batches if not batch.lists_packets]:
        records, table = _joined(counted)
        parts.append(records.flows)
        features = table[order_of(records.flows)]
    return parts, features


def _joined(batches: list[Batch]) -> tuple[Records, Table]:
    tables = [batch.features for batch in batches if batch.features is not None]
    return join_records([batch.records for batch in batches]), join_tables(tables)
