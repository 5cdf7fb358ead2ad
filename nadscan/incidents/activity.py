"""A summary of an incident's flows. Summaries of neighbouring stretches of time merge exactly."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nadscan.addresses import packed_addresses
from nadscan.features.traits import service
from nadscan.flow import (
    LAST_TIME_US,
    NO_PORT,
    SECOND_US,
    TCP,
    Array,
    Flows,
    State,
    counts_a_reply,
    is_icmp,
)
from nadscan.incidents.tally import Tally

TOP_FLOWS = 5

_ACCEPTED = (State.S1, State.SF, State.S2, State.S3, State.RSTO)
_RESET = (State.REJ, State.RSTR, State.RSTRH)


@dataclass
class Activity:
    first_us: int
    last_us: int
    # Of "flows", those "refused" and those "ignored"; and of the sources' "packets", and those
    # among them in flows that the model itself "flagged".
    totals: Counter[str]
    # Of "sources", "targets", "responders", "protocols", "ports" and "open_ports".
    tallies: dict[str, Tally]
    top_flows: Flows
    top_scores: Array

    @classmethod
    def of(cls, flows: Flows, scores: Array) -> "Activity":
        """From flows in order of time."""
        accepted, refused, ignored = _outcomes(flows)
        targets, ports = packed_addresses(flows, "dst"), service(flows)
        has_port = ~is_icmp(flows) & (ports != NO_PORT)
        top = np.argsort(-scores, kind="stable")[:TOP_FLOWS]
        packets = np.nan_to_num(flows["src_packets"], nan=1)  # Any flow had at least one.
        totals = {
            "flows": len(flows),
            "packets": packets.sum(),
            "flagged": packets[scores > 0].sum(),
            "refused": refused.sum(),
            "ignored": ignored.sum(),
        }
        values = {
            "sources": packed_addresses(flows, "src"),
            "targets": targets,
            "responders": targets[accepted | refused],
            "protocols": flows["protocol"],
            "ports": ports[has_port],
            "open_ports": ports[has_port & accepted],
        }
        return cls(
            first_us=int(flows["start_us"][0]),
            last_us=int(ends_us(flows).max()),
            totals=Counter({name: int(total) for name, total in totals.items()}),
            tallies={name: Tally(column) for name, column in values.items()},
            top_flows=flows.take(top),
            top_scores=scores[top],
        )

    def absorb(self, later: "Activity") -> None:
        self.last_us = max(self.last_us, later.last_us)
        self.totals.update(later.totals)
        for name, tally in self.tallies.items():
            tally.absorb(later.tallies[name])
        scores = np.concatenate([self.top_scores, later.top_scores])
        top = np.argsort(-scores, kind="stable")[:TOP_FLOWS]
        self.top_flows = np.concatenate([self.top_flows, later.top_flows]).take(top)
        self.top_scores = scores[top]

    def count(self, name: str) -> int:
        """A total, or the number of distinct values in a tally."""
        return len(self.tallies[name]) if name in self.tallies else self.totals[name]

    @property
    def score(self) -> float:
        """The highest of any flow."""
        return float(self.top_scores[0])

    @property
    def duration_s(self) -> float:
        return (self.last_us - self.first_us) / SECOND_US


def ends_us(flows: Flows) -> Array:
    durations_us = np.rint(np.nan_to_num(flows["duration_s"]) * SECOND_US)
    room_us = LAST_TIME_US - flows["start_us"]
    return np.asarray(flows["start_us"] + np.minimum(durations_us, room_us).astype(np.int64))


def _outcomes(flows: Flows) -> tuple[Array, Array, Array]:
    """Which flows are known to have been accepted, refused and ignored."""
    state, replies = flows["state"], flows["dst_packets"]
    accepted = np.where(
        flows["protocol"] == TCP,
        np.isin(state, _ACCEPTED) | ((state == State.RSTR) & (replies > 1)),
        counts_a_reply(flows) | (state == State.SF),
    )
    ignored = (replies == 0) | (state == State.S0) | (np.isnan(replies) & (flows["dst_bytes"] == 0))
    refused = np.isin(state, _RESET) & ~accepted
    return accepted, refused, ignored & ~accepted & ~refused
