"""Sum up flows as contacts: one row for each client, server, name, port and outcome."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import IPNetwork, is_group_address
from nadscan.core.flow import (
    SECOND_US,
    Array,
    Flows,
    State,
    Zone,
    blank_flows,
    concat_flows,
    concat_rows,
    copy_flows,
    ends_us,
    if_unknown,
)
from nadscan.core.hashes import combine_hashes
from nadscan.core.names import has_name
from nadscan.engine.grouping import group_ids
from nadscan.features.predicates import (
    is_answered,
    is_started_by_source,
    is_unsolicited,
    may_be_answered,
    unanswered,
)
from nadscan.features.window import NO
from nadscan.incidents.zones import locate
from nadscan.inputs.loaded import LoadedInputs

# State files store the columns under these names. Most are as in the flow record.
_ENDS = ("src_high", "src_low", "dst_high", "dst_low", "name")
CONTACT = np.dtype(
    [
        *((name, "i8") for name in (*_ENDS, "start_us", "last_us", "facts", "hardware")),
        *((name, "i4") for name in ("src_port", "dst_port")),  # Those of the first flow.
        # SF if it carried data, RSTO if it was only accepted, S0 if it failed, and else UNKNOWN.
        *((name, "u1") for name in ("state", "protocol", "src_zone", "dst_zone")),
    ],
    align=True,
)
# Scans may overlap, so a state file cannot keep these.
_SUMS = ("flows", "src_bytes", "dst_bytes")
_COUNTS = [(name, "f8") for name in (*_SUMS, "duration_s")]
COUNTED_CONTACT = np.dtype([*((n, CONTACT[n]) for n in CONTACT.names or ()), *_COUNTS], align=True)
_KEPT_FACTS = facts.NAME_LOG | facts.DNS_ANSWER | facts.NO_SUCH_NAME | facts.PROXIED
_KEPT_FACTS |= facts.BORROWED_NAME | facts.UNRESOLVED | facts.ADDRESS_CHECK
_MIN_MERGED = 100_000


def contacts_of(
    flows: Flows,
    inputs: LoadedInputs,
    home: Sequence[IPNetwork],
    dtype: np.dtype[np.void] = CONTACT,
) -> Array:
    """Take all that own hosts began, and of the rest only what was answered."""
    locate(flows := copy_flows(flows), home)
    further = inputs.look_ups.of(flows)[1]
    further["src_bytes"], further["dst_bytes"] = 0 * further["src_bytes"], 0 * further["dst_bytes"]
    # A connection shows a server's address. Only a resolver's log has nothing but the answer.
    further = further.compress(~facts.has_all(further, facts.DNS_ANSWER, without=facts.NAME_LOG))
    flows = concat_flows([flows, further]) if len(further) else flows

    is_accepted, is_outside = is_answered(flows), flows["src_zone"] == Zone.OUTSIDE
    is_wanted = (flows["src_zone"] == Zone.INSIDE) | is_accepted | has_name(flows) & ~is_outside
    is_wanted &= (is_started_by_source(flows) | is_accepted) & ~is_group_address(flows, "dst")
    is_wanted &= ~is_outside | (flows["dst_zone"] == Zone.INSIDE) & ~is_unsolicited(flows)
    flows, is_accepted = flows.compress(is_wanted), is_accepted[is_wanted]
    rows = np.zeros(len(flows), dtype)
    for name in set(dtype.names or ()).intersection(flows.dtype.names or ()):
        rows[name] = flows[name]
    outcomes = [is_accepted & (unanswered(flows) == NO), is_accepted, may_be_answered(flows)]
    rows["state"] = np.select(outcomes, [State.SF, State.RSTO, State.UNKNOWN], State.S0)
    rows["last_us"], rows["facts"] = ends_us(flows), flows["facts"] & _KEPT_FACTS
    rows["hardware"] = inputs.machines.hardware_of(flows)
    if dtype == COUNTED_CONTACT:
        rows["flows"] = 1
    return merged(rows)


def merged(rows: Array, keys: Array | None = None) -> Array:
    """Give each contact, or each key, one row. It has the other values of the earliest."""
    if keys is None:
        ports = rows["dst_port"] * (rows["state"] != State.S0)  # A port scan is then one row.
        parts = (rows[name] for name in (*_ENDS, "facts", "hardware", "protocol", "state"))
        keys = reduce(combine_hashes, [*parts, ports])
    ids = group_ids(keys)
    count, starts_us = ids.max(initial=-1) + 1, np.ascontiguousarray(rows["start_us"])
    first_us, examples = np.full(count, np.iinfo(np.int64).max), np.empty(count, np.int64)
    np.minimum.at(first_us, ids, starts_us)
    earliest = np.flatnonzero(starts_us == first_us[ids])[::-1]
    examples[ids[earliest]] = earliest
    found, names = rows.take(examples), rows.dtype.names or ()
    for name in {"last_us", "duration_s"}.intersection(names):
        np.fmax.at(latest := found[name].copy(), ids, np.ascontiguousarray(rows[name]))
        found[name] = latest
    for name in set(_SUMS).intersection(names):
        is_known = np.bincount(ids, ~np.isnan(rows[name]), count) > 0
        found[name] = np.where(is_known, np.bincount(ids, if_unknown(rows[name]), count), np.nan)
    return found


class Contacts:
    """Collects contacts, and merges them seldom enough to keep the work linear."""

    def __init__(self, rows: Array) -> None:
        self._parts = [rows]

    def add(self, rows: Array) -> None:
        self._parts.append(rows)
        if sum(map(len, self._parts)) > 2 * len(self._parts[0]) + _MIN_MERGED:
            self._parts = [self.rows]

    @property
    def rows(self) -> Array:
        if self._parts[1:]:
            self._parts = [self._bounded(merged(concat_rows(self._parts, self._parts[0].dtype)))]
        return self._parts[0]

    def _bounded(self, rows: Array) -> Array:
        return rows


def as_flows(contacts: Array) -> Flows:
    """Make one flow of each, which lasts from the first contact to the last."""
    flows = blank_flows(len(contacts))
    for name in set(CONTACT.names or ()) - {"last_us", "hardware"}:
        flows[name] = contacts[name]
    flows["duration_s"] = (contacts["last_us"] - contacts["start_us"]) / SECOND_US
    flows["dst_packets"][contacts["state"] == State.S0] = 0
    flows["facts"] |= facts.REMEMBERED
    flows["is_resolved"] = ~facts.has_any(flows, facts.UNRESOLVED)
    return flows
