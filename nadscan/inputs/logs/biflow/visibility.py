"""Decide whether a missing reply record means that the flow was unanswered.

Many routers export only what enters by one interface, or carry only one direction.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from nadscan.core.flow import Array, Flows, Mask, has_reply, is_sampled
from nadscan.core.hashes import combine_hashes, host_hashes, is_in_sorted
from nadscan.inputs.logs.biflow.sampling import carries_data
from nadscan.inputs.logs.records import Records

# A log that has both directions may still lack the replies of this many connections.
_STRAY_RECORDS, _STRAY_SHARE = 5, 0.2
_MAX_RULES, _MIN_RETRY_S = 3, 0.9


@dataclass(frozen=True)
class ReplyVisibility:
    """Evidence of whether one-way logs record replies. It adds up over disjoint host pairs."""

    had_reply: int = 0  # Connections that must have had a reply.
    lack_reply: int = 0  # Those of them whose reply is not in the log.
    two_way_hosts: Array = field(default_factory=lambda: np.empty(0, np.int64))  # Sorted.

    @classmethod
    def of(cls, records: Records) -> "ReplyVisibility":
        records = records.filter(records.metadata["is_one_way"] & ~is_sampled(records.flows))
        is_paired, hosts = has_reply(records.flows), _hosts(records.flows)
        had_reply = carries_data(records) & (records.flows["src_packets"] > 2)
        had_reply |= is_lone_packet(records)  # Most firewalls log only a connection's first.
        forward, reverse = combine_hashes(hosts, hosts[::-1])
        two_way = np.unique(hosts[:, is_paired | np.isin(forward, reverse)])
        return cls(int(had_reply.sum()), int(np.sum(had_reply & ~is_paired)), two_way)

    @classmethod
    def total(cls, parts: Iterable["ReplyVisibility"]) -> "ReplyVisibility":
        had_reply = lack_reply = 0
        hosts = [cls().two_way_hosts]
        for part in parts:
            had_reply, lack_reply = had_reply + part.had_reply, lack_reply + part.lack_reply
            hosts.append(part.two_way_hosts)
            if sum(map(len, hosts)) > 2 * len(hosts[0]):  # Rare enough to keep the work linear.
                hosts = [np.unique(np.concatenate(hosts))]
        return cls(had_reply, lack_reply, np.unique(np.concatenate(hosts)))

    def mark_unanswered(self, records: Records) -> None:
        """Set the reply counts to zero, in place, where a reply would have been logged."""
        flows, known = records.flows, self.two_way_hosts
        if len(known) and self.lack_reply <= _STRAY_RECORDS + _STRAY_SHARE * self.had_reply:
            is_known = is_in_sorted(_hosts(flows), known).any(axis=0)
            is_unanswered = records.metadata["is_one_way"] & ~has_reply(flows) & is_known
            is_unanswered &= ~is_sampled(flows)
            flows["dst_packets"][is_unanswered] = flows["dst_bytes"][is_unanswered] = 0


def is_lone_packet(records: Records) -> Mask:
    """Select paired records of one packet that a firewall let through, with no reply in the log.

    Several rules may each log it, whereas a retry comes a second later.
    """
    flows = records.flows
    is_one = (flows["src_packets"] <= _MAX_RULES) & ~(flows["duration_s"] >= _MIN_RETRY_S)
    return np.asarray(records.metadata["is_packet"] & is_one & np.isnan(flows["dst_packets"]))


def _hosts(flows: Flows) -> Array:
    return np.array([host_hashes(flows, side) for side in ("src", "dst")])
