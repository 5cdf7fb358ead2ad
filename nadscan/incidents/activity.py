"""Summarise an incident's flows. Summaries of adjacent time ranges merge exactly."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import packed_addresses
from nadscan.core.columns import by_column
from nadscan.core.flow import (
    NO_PORT,
    SECOND_US,
    Array,
    Flows,
    Mask,
    State,
    concat_flows,
    concat_rows,
    ends_us,
    has_reply,
    if_unknown,
    is_among,
    is_icmp,
    packets_sent,
)
from nadscan.core.names import has_name
from nadscan.core.protocols import TCP
from nadscan.features.predicates import (
    ACCEPTED_STATES,
    FAILED_STATES,
    HANDSHAKE_PACKETS,
    is_late_packets,
    is_look_up,
    is_session,
    service,
)
from nadscan.incidents.steps import Step, first_steps
from nadscan.incidents.tally import Tally
from nadscan.incidents.zones import Direction, directions

TOP_FLOWS = 5

# A flow's row index in the scan, and its score, which is zero if it is only a related flow.
MEMBER = np.dtype([("index", "i8"), ("score", "f4")])

_ALL, _DIRECTIONS = slice(None), list(Direction)
_RESET = (State.REJ, State.RSTR, State.RSTRH)


@dataclass(eq=False)
class Activity:
    first_us: int
    last_us: int
    last_flagged_us: int  # The start of the last flagged flow.
    # Flows: "flows", "refused", "ignored", "flagged", and "predicted", which the model flagged. The
    # sources' packets: "packets", "flagged_packets" and "replies". Bytes: "sent" and "received".
    # TCP flows: "attempts", which began with a SYN and never connected, "late", which are only a
    # connection's last packets, "connections", which carried data, and "sessions", which are logins
    # that went on to carry more. DNS: "look_ups", "failed_look_ups", "questions" and
    # "question_bytes". The contacts that a state file has "remembered" count as one flow each.
    # "borrowed_names" are flows that took another client's name for their server.
    totals: Counter[str]
    # The keys are "sources", "targets", "responders", "protocols", "directions", "ports",
    # "open_ports", "source_ports", "session_starts", "session_targets", "names" and "half_hours".
    tallies: dict[str, Tally]
    member_parts: list[Array]
    # The highest scores come first. Among equals the latest does, as its windows are the fullest.
    top_members: Array
    top_flows: Flows

    steps: dict[Step, int]  # When each was first taken.

    @classmethod
    def of_runs(
        cls,
        flows: Flows,
        indices: Array,
        scores: Array,
        are_replies: Array,
        are_predicted: Array,
        firsts: Array,
    ) -> Iterator["Activity"]:
        """Summarise each run of flows, given their first rows. A run is in order of time."""
        members = np.empty(len(flows), MEMBER)
        members["index"], members["score"] = indices, scores
        columns = by_column(flows)
        totals, tallied = _counted(columns, scores > 0, are_replies)
        totals["predicted"] = are_predicted
        sums = np.array([np.add.reduceat(added, firsts, dtype=float) for added in totals.values()])
        starts_us = columns["start_us"]
        times_us = zip(
            starts_us[firsts].tolist(),
            np.maximum.reduceat(ends_us(columns), firsts).tolist(),
            np.maximum.reduceat(starts_us * (scores > 0), firsts).clip(0).tolist(),
            strict=True,
        )
        sizes = np.diff(firsts, append=len(flows))
        runs = np.repeat(np.arange(len(firsts), dtype=np.int32), sizes)
        tallies = {
            name: Tally.of_runs(values[which], runs[which], len(firsts))
            for name, (values, which) in tallied.items()
        }

        spans = starmap(slice, pairwise([*firsts.tolist(), len(flows)]))
        each = zip(spans, times_us, sums.T.tolist(), first_steps(columns, firsts), strict=True)
        for run, times, own_sums, steps in each:
            top = _top(members[run])
            yield cls(
                *times,
                totals=Counter(dict(zip(totals, map(int, own_sums), strict=True))),
                tallies={name: next(of_runs) for name, of_runs in tallies.items()},
                member_parts=[members[run]],
                top_members=members[run].take(top),
                top_flows=flows[run].take(top),
                steps=steps,
            )

    def merge(self, other: "Activity") -> None:
        self.first_us = min(self.first_us, other.first_us)
        self.last_us = max(self.last_us, other.last_us)
        self.last_flagged_us = max(self.last_flagged_us, other.last_flagged_us)
        self.totals.update(other.totals)

        self.steps |= {step: min(at, self.steps.get(step, at)) for step, at in other.steps.items()}
        for name, tally in self.tallies.items():
            tally.merge(other.tallies[name])
        self.member_parts += other.member_parts
        members = concat_rows([self.top_members, other.top_members], MEMBER)
        top = _top(members)
        self.top_members = members[top]
        self.top_flows = concat_flows([self.top_flows, other.top_flows]).take(top)

    def gap_us(self, other: Any) -> int:
        """Return the time between this and anything else that has `first_us` and `last_us`."""
        return int(max(self.first_us, other.first_us) - min(self.last_us, other.last_us))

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
        return concat_rows(self.member_parts, MEMBER)

    @property
    def direction(self) -> Direction:
        """The direction of most of the flows."""
        return _DIRECTIONS[int(self.tallies["directions"].commonest(1)[0])]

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


def _counted(
    flows: Flows, is_flagged: Mask, are_replies: Mask
) -> tuple[dict[str, Array], dict[str, tuple[Array, Mask | slice]]]:
    """Return what each flow adds to the totals, and its value for each tally that it counts in."""
    accepted, refused, ignored = _outcomes(flows)
    targets, ports = packed_addresses(flows, "dst"), service(flows)
    has_port = ~is_icmp(flows) & (ports != NO_PORT)
    packets = packets_sent(flows)
    is_new = ~flows["is_continuation"]
    sessions = is_session(flows) & is_new
    totals = {
        "flows": is_new,
        "flagged": is_flagged,
        "refused": refused & is_new,
        "ignored": ignored & is_new,
        "late": is_late_packets(flows) & is_new,
        "attempts": _is_attempt(flows) & is_new,
        "connections": accepted & _carried_data(flows) & is_new,
        "sessions": sessions,
        "packets": packets,
        "flagged_packets": packets * is_flagged,
        "replies": packets * are_replies,
        "sent": if_unknown(flows["src_bytes"]),
        "received": if_unknown(flows["dst_bytes"]),
        "look_ups": is_look_up(flows),
        "failed_look_ups": facts.has_any(flows, facts.NO_SUCH_NAME),
        "borrowed_names": facts.has_any(flows, facts.BORROWED_NAME),
        "remembered": facts.has_any(flows, facts.REMEMBERED),
        "questions": flows["questions"],
        "question_bytes": flows["question_bytes"],
    }
    return totals, {
        "sources": (packed_addresses(flows, "src"), _ALL),
        "targets": (targets, _ALL),
        "responders": (targets, accepted | refused),
        "protocols": (flows["protocol"], _ALL),
        "directions": (directions(flows), _ALL),
        "ports": (ports, has_port),
        "open_ports": (ports, has_port & accepted),
        "source_ports": (flows["src_port"], has_port & (flows["src_port"] != NO_PORT)),
        "session_starts": (flows["start_us"], sessions),
        "session_targets": (targets, sessions),
        "names": (flows["name"], has_name(flows)),
        "half_hours": (flows["start_us"] // (1800 * SECOND_US), _ALL),
    }


def _top(members: Array) -> Array:
    return np.lexsort([-members["index"], -members["score"]])[:TOP_FLOWS]


def _is_attempt(flows: Flows) -> Array:
    state, packets = flows["state"], flows["src_packets"]
    is_lone = is_among(state, (State.UNKNOWN, State.S1)) & (packets == 1)
    is_failed = is_among(state, FAILED_STATES) | (state == State.RSTO) & (packets == 2)
    return np.asarray((flows["protocol"] == TCP) & (is_failed | is_lone))


def _carried_data(flows: Flows) -> Array:
    """Some logs count headers as bytes, so the source must have gone past the handshake too."""
    is_past_handshake = (flows["protocol"] == TCP) & (flows["src_packets"] > HANDSHAKE_PACKETS)
    has_data = (flows["dst_bytes"] > 0) | (flows["dst_packets"] > HANDSHAKE_PACKETS)
    return np.asarray(is_past_handshake & has_data)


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
