"""Summarise an incident's flows. Summaries of adjacent time ranges merge exactly."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import (
    NO_PORT,
    SECOND_US,
    Array,
    Flows,
    State,
    ends_us,
    has_reply,
    is_among,
    is_icmp,
)
from nadscan.core.names import has_name
from nadscan.core.protocols import TCP
from nadscan.features.predicates import FAILED_STATES, HANDSHAKE_PACKETS, is_session, service
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction, directions

TOP_FLOWS = 5

# A flow's row index in the scan, and its score, which is zero if it is only a related flow.
MEMBER = np.dtype([("index", "i8"), ("score", "f4")])

ACCEPTED_STATES = (State.S1, State.SF, State.S2, State.S3, State.RSTO)
_RESET = (State.REJ, State.RSTR, State.RSTRH)


@dataclass(eq=False)
class Activity:
    first_us: int
    last_us: int
    last_flagged_us: int  # The start of the last flagged flow.
    # Flows: "flows", "refused", "ignored" and "flagged". The sources' packets: "packets",
    # "flagged_packets" and "replies". Bytes: "sent" and "received". TCP flows: "attempts", which
    # began with a SYN and never connected, "connections", which carried data, and "sessions", which
    # are logins that went on to carry more. DNS: "questions" and "question_bytes".
    totals: Counter[str]
    # The keys are "sources", "targets", "responders", "protocols", "directions", "ports",
    # "open_ports", "source_ports", "session_starts", "session_targets", "names" and "half_hours".
    tallies: dict[str, Tally]
    member_parts: list[Array]
    # The highest scores come first. Among equals the latest does, as its windows are the fullest.
    top_members: Array
    top_flows: Flows
    parent_entries: Counter[int]  # The number of flows with each `Findings.parent_entries`.

    @classmethod
    def of(
        cls, flows: Flows, indices: Array, scores: Array, parent_entries: Array, are_replies: Array
    ) -> "Activity":
        """Summarise flows that are in order of time."""
        accepted, refused, ignored = _outcomes(flows)
        targets, ports = packed_addresses(flows, "dst"), service(flows)
        has_port = ~is_icmp(flows) & (ports != NO_PORT)
        members = np.empty(len(flows), MEMBER)
        members["index"], members["score"] = indices, scores
        top = _top(members)
        packets = np.nan_to_num(flows["src_packets"], nan=1)  # Any flow had at least one.
        is_new = ~flows["is_continuation"]
        sessions = is_session(flows) & is_new
        totals = {
            "flows": is_new.sum(),
            "flagged": np.sum(scores > 0),
            "refused": np.sum(refused & is_new),
            "ignored": np.sum(ignored & is_new),
            "attempts": np.sum(_is_attempt(flows) & is_new),
            "connections": np.sum(accepted & _carried_data(flows) & is_new),
            "sessions": sessions.sum(),
            "packets": packets.sum(),
            "flagged_packets": packets[scores > 0].sum(),
            "replies": packets[are_replies].sum(),
            "sent": np.nansum(flows["src_bytes"]),
            "received": np.nansum(flows["dst_bytes"]),
            "questions": flows["questions"].sum(),
            "question_bytes": flows["question_bytes"].sum(),
        }
        values = {
            "sources": packed_addresses(flows, "src"),
            "targets": targets,
            "responders": targets[accepted | refused],
            "protocols": flows["protocol"],
            "directions": directions(flows),
            "ports": ports[has_port],
            "open_ports": ports[has_port & accepted],
            "source_ports": flows["src_port"][has_port & (flows["src_port"] != NO_PORT)],
            "session_starts": flows["start_us"][sessions],
            "session_targets": targets[sessions],
            "names": flows["name"][has_name(flows)],
            "half_hours": flows["start_us"] // (1800 * SECOND_US),
        }
        entries, counts = np.unique(parent_entries, return_counts=True)
        return cls(
            first_us=int(flows["start_us"][0]),
            last_us=int(ends_us(flows).max()),
            last_flagged_us=int(flows["start_us"][scores > 0].max(initial=0)),
            totals=Counter({name: int(total) for name, total in totals.items()}),
            tallies={name: Tally(column) for name, column in values.items()},
            member_parts=[members],
            top_members=members[top],
            top_flows=flows.take(top),
            parent_entries=Counter(dict(zip(entries.tolist(), counts.tolist(), strict=True))),
        )

    def merge(self, other: "Activity") -> None:
        self.first_us = min(self.first_us, other.first_us)
        self.last_us = max(self.last_us, other.last_us)
        self.last_flagged_us = max(self.last_flagged_us, other.last_flagged_us)
        self.totals.update(other.totals)
        self.parent_entries.update(other.parent_entries)
        for name, tally in self.tallies.items():
            tally.merge(other.tallies[name])
        self.member_parts += other.member_parts
        members = np.concatenate([self.top_members, other.top_members])
        top = _top(members)
        self.top_members = members[top]
        self.top_flows = np.concatenate([self.top_flows, other.top_flows]).take(top)

    def count(self, name: str) -> int:
        """Return a total, or the number of distinct values in a tally."""
        return len(self.tallies[name]) if name in self.tallies else self.totals[name]

    @property
    def score(self) -> float:
        """The highest score of any flow."""
        return float(self.top_members["score"][0])

    def ports(self, side: str) -> Array:
        return self.tallies["source_ports" if side == "src" else "ports"].values

    @property
    def members(self) -> Array:
        return np.concatenate(self.member_parts)

    @property
    def direction(self) -> Direction:
        """The direction of most of the flows."""
        return list(Direction)[int(self.tallies["directions"].commonest(1)[0])]

    @property
    def is_mostly_connections(self) -> bool:
        return 2 * self.count("connections") > self.count("flows")

    @property
    def flows_in_busiest_hour(self) -> int:
        halves = self.tallies["half_hours"]
        following = halves.counts[1:] * (np.diff(halves.values) == 1)
        return int(np.max(halves.counts + np.append(following, 0)))

    @property
    def duration_s(self) -> float:
        return (self.last_us - self.first_us) / SECOND_US


def _top(members: Array) -> Array:
    return np.lexsort([-members["index"], -members["score"]])[:TOP_FLOWS]


def _is_attempt(flows: Flows) -> Array:
    is_lone = (flows["state"] == State.UNKNOWN) & (flows["src_packets"] == 1)
    is_half_open = (flows["state"] == State.S1) & (flows["src_packets"] == 1)
    is_failed = is_among(flows["state"], FAILED_STATES) | (
        (flows["state"] == State.RSTO) & (flows["src_packets"] == 2)
    )
    return np.asarray((flows["protocol"] == TCP) & (is_failed | is_half_open | is_lone))


def _carried_data(flows: Flows) -> Array:
    """Some logs count headers as bytes, so the source must have gone past the handshake too."""
    is_past_handshake = (flows["protocol"] == TCP) & (flows["src_packets"] > HANDSHAKE_PACKETS)
    return np.asarray(
        is_past_handshake & ((flows["dst_bytes"] > 0) | (flows["dst_packets"] > HANDSHAKE_PACKETS))
    )


def _outcomes(flows: Flows) -> tuple[Array, Array, Array]:
    """Return which flows are known to have been accepted, refused and ignored."""
    state, replies = flows["state"], flows["dst_packets"]
    accepted = np.where(
        flows["protocol"] == TCP,
        is_among(state, ACCEPTED_STATES) | ((state == State.RSTR) & (replies > 1)),
        has_reply(flows) | (state == State.SF),
    )
    ignored = (replies == 0) | (state == State.S0) | (np.isnan(replies) & (flows["dst_bytes"] == 0))
    refused = is_among(state, _RESET) & ~accepted
    return accepted, refused, ignored & ~accepted & ~refused
