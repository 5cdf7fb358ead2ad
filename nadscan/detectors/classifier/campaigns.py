"""Unflagged flows that lead up to flagged ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask, is_icmp
from nadscan.features import window
from nadscan.features.groups import group_ids
from nadscan.features.keys import Key, key_hashes
from nadscan.features.predicates import is_unsolicited, unanswered

# What the search needs to know of each flow. A trail is such steps, in order of time.
STEP = np.dtype([("start_us", "i8"), ("index", "i8"), ("key", "i8"), ("is_flagged", "?")], True)

_PACE_FLOWS = 8  # A campaign's pace is taken over this many of its flows.
_MIN_REACH_US = 10 * SECOND_US
_MAX_PROBE_PACKETS = 6


@dataclass(frozen=True)
class Campaign:
    """Windows look only backwards, so the model cannot flag an attack's first flows."""

    key: Key  # What its flows share.
    could_belong: Callable[[Flows], Mask]
    # Such flows belong as far back from a flagged one as this many would reach at its pace, and
    # up to this many seconds.
    reach_flows: int
    max_reach_s: int

    @property
    def reach_us(self) -> int:
        return self.max_reach_s * SECOND_US

    def trail(self, flows: Flows, indices: Array, is_flagged: Mask, keys: Array) -> Array:
        """Of those among these ordered flows that have one of the keys, and could belong."""
        hashes = key_hashes(flows, self.key)
        rows = np.flatnonzero(np.isin(hashes, keys))
        rows = rows[self.could_belong(flows.take(rows)) | is_flagged[rows]]
        trail = np.empty(len(rows), STEP)
        trail["start_us"], trail["index"] = flows["start_us"][rows], indices[rows]
        trail["key"], trail["is_flagged"] = hashes[rows], is_flagged[rows]
        return trail

    def companions(self, trail: Array) -> Array:
        """The places of the unflagged flows within reach of a later flagged one.

        A part of a trail gives none that the whole would not.
        """
        return _leading_up(trail, self) if trail["is_flagged"].any() else trail["index"][:0]


def _leading_up(trail: Array, campaign: Campaign) -> Array:
    numbers = group_ids(trail["key"], trail["key"])
    rows = np.argsort(numbers, kind="stable")
    times, numbers, is_flagged = trail["start_us"][rows], numbers[rows], trail["is_flagged"][rows]

    # Each flagged flow covers the flows of its campaign from some earlier time up to itself.
    ends = np.flatnonzero(is_flagged)
    ends = ends[ends >= _PACE_FLOWS]
    taken_us = times[ends] - times[ends - _PACE_FLOWS]
    longest_us = campaign.reach_us
    has_pace = (numbers[ends] == numbers[ends - _PACE_FLOWS]) & (taken_us < longest_us)
    ends, pace_us = ends[has_pace], taken_us[has_pace] // _PACE_FLOWS
    reach_us = (pace_us * campaign.reach_flows).clip(_MIN_REACH_US, longest_us)

    # Complex numbers sort by their real part first, which makes this a search within a campaign.
    elapsed = times - times.min()
    starts = np.searchsorted(
        numbers + 1j * elapsed, numbers[ends] + 1j * (elapsed[ends] - reach_us), "right"
    )
    covers = np.bincount(starts, minlength=len(rows)) - np.bincount(ends, minlength=len(rows))
    return np.asarray(trail["index"][rows[(np.cumsum(covers) > 0) & ~is_flagged]])


def is_probe(flows: Flows) -> Mask:
    """A scanner's brief visits are probes that found something."""
    return _in_vain_or(flows, flows["src_packets"] <= _MAX_PROBE_PACKETS)


def is_unwelcome(flows: Flows) -> Mask:
    """Those that a flood's victim served are its real clients."""
    return _in_vain_or(flows, is_icmp(flows))


def _in_vain_or(flows: Flows, even_if_answered: Mask) -> Mask:
    return np.asarray(
        ((unanswered(flows) != window.NO) | even_if_answered) & ~is_unsolicited(flows)
    )
