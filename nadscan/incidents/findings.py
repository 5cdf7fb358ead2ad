"""The flows of one slice that belong in incidents: those flagged, and those that led up to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.features.keys import Keys
from nadscan.features.traits import is_unasked, unanswered
from nadscan.features.window import NO
from nadscan.flow import SECOND_US, Array, Flows, Mask, is_icmp
from nadscan.incidents.classes import IncidentClass, incident_class
from nadscan.inputs.direction import turn
from nadscan.timeline import Slice

_PACE_FLOWS = 8  # A campaign's pace is taken over this many of its flows.
_SHORTEST_REACH_US = 10 * SECOND_US
_MOST_PROBE_PACKETS = 6


@dataclass(frozen=True)
class Findings:
    flows: Flows
    places: Array  # Among all flows, so that one found from two slices can be counted once.
    classes: Array
    scores: Array  # Zero for a flow that the model did not flag itself.

    def take(self, rows: Array) -> "Findings":
        return Findings(*(column.take(rows) for column in vars(self).values()))


def find(part: Slice, classes: Array, scores: Array, class_names: Sequence[str]) -> Findings:
    """From the model's verdicts on the slice's own flows. A flow may occur more than once."""
    flagged = np.flatnonzero(classes)
    rows, labels = [flagged + part.look_back], [classes[flagged]]
    keys = Keys(part.flows)
    for label in np.unique(labels[0]):
        kind = incident_class(class_names[label])
        if kind.campaign:
            is_flagged = np.zeros(len(part.flows), np.bool_)
            is_flagged[rows[0][labels[0] == label]] = True
            rows.append(_leading_up(part.flows, is_flagged, keys[kind.campaign], kind))
            labels.append(np.full(len(rows[-1]), label))
    found = np.concatenate(rows)
    all_scores = np.append(scores[flagged], np.zeros(len(found) - len(flagged)))
    flows, all_labels = part.flows.take(found), np.concatenate(labels)
    # Whoever receives replies that nobody asked for is their victim, although the flow's source.
    by_victim = np.array([incident_class(name).by_victim for name in class_names])
    turn(flows, by_victim[all_labels] & is_unasked(flows))
    return Findings(flows, found + part.offset, all_labels, all_scores)


def _leading_up(flows: Flows, is_flagged: Mask, campaigns: Array, kind: IncidentClass) -> Array:
    """The unflagged flows that fit a campaign and are within reach of a later flagged one."""
    rows = np.flatnonzero(np.isin(campaigns, campaigns[is_flagged]))
    rows = rows[_could_belong(flows.take(rows), kind) | is_flagged[rows]]
    rows = rows[np.argsort(campaigns[rows], kind="stable")]
    times, campaigns = flows["start_us"][rows], campaigns[rows]

    # Each flagged flow covers the flows of its campaign from some earlier time up to itself.
    ends = np.flatnonzero(is_flagged[rows])
    ends = ends[ends >= _PACE_FLOWS]
    taken_us = times[ends] - times[ends - _PACE_FLOWS]
    longest_us = kind.longest_reach_s * SECOND_US
    has_pace = (campaigns[ends] == campaigns[ends - _PACE_FLOWS]) & (taken_us < longest_us)
    ends, pace_us = ends[has_pace], taken_us[has_pace] // _PACE_FLOWS
    reach_us = (pace_us * kind.reach_flows).clip(_SHORTEST_REACH_US, longest_us)

    # Complex numbers sort by their real part first, which makes this a search within a campaign.
    elapsed = times - times.min()
    starts = np.searchsorted(
        campaigns + 1j * elapsed, campaigns[ends] + 1j * (elapsed[ends] - reach_us), "right"
    )
    covers = np.bincount(starts, minlength=len(rows)) - np.bincount(ends, minlength=len(rows))
    return np.asarray(rows[(np.cumsum(covers) > 0) & ~is_flagged[rows]])


def _could_belong(flows: Flows, kind: IncidentClass) -> Mask:
    # A scanner's brief visits are probes that found something. A victim's are its real clients.
    is_probe = is_icmp(flows) if kind.by_victim else flows["src_packets"] <= _MOST_PROBE_PACKETS
    return np.asarray(((unanswered(flows) != NO) | is_probe) & ~is_unasked(flows))
