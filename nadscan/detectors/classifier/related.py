"""Flows that the model did not flag, but that belong with those that it did."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from nadscan.core.flow import Array, concat_rows
from nadscan.core.hashes import is_in_sorted
from nadscan.detectors.classifier.campaigns import (
    STEP,
    Campaign,
)
from nadscan.detectors.classifier.detector import Flagged
from nadscan.engine.workers import Workers
from nadscan.incidents.classes import incident_class
from nadscan.incidents.findings import companions_of
from nadscan.incidents.sessions import guessing_labels
from nadscan.inputs.timeline import Timeline

_LOOK_BACK_PER_STEP = 2  # Searching again only after so many new steps keeps the work linear.


_Sought = tuple[int, Campaign]  # With its class.


def find_companions(flagged: Sequence[Flagged], names: Sequence[str], workers: Workers) -> Array:
    """As verdicts with no score, in the order of their places."""
    labels = sorted({label for one in flagged for label in one.keys})
    sought = [(n, campaign) for n in labels if (campaign := incident_class(names[n]).campaign)]
    walks = [_Walk(campaign) for _, campaign in sought]
    for trails in workers.map(partial(_trails, sought), _with_keys(flagged, sought)):
        for number, trail in trails.items():
            walks[number].add(trail)
    indices = [(walk.finish(), n) for walk, (n, _) in zip(walks, sought, strict=True)]
    indices += [(_sessions(flagged, n), n) for n in guessing_labels(names) if n in labels]
    found = companions_of(indices)
    return found.take(found["index"].argsort(kind="stable"))


def _sessions(flagged: Sequence[Flagged], label: int) -> Array:
    """The places of those with a service that their client guessed at, anywhere in the input."""
    keys = np.unique(np.concatenate([one.keys[label] for one in flagged if label in one.keys]))
    parts = (one.sessions.read() for one in flagged)
    return np.concatenate([part["index"][is_in_sorted(part["key"], keys)] for part in parts])


def _with_keys(
    flagged: Sequence[Flagged], sought: list[_Sought]
) -> Iterator[tuple[Flagged, dict[int, Array]]]:
    """Each chunk that is within a campaign's reach of flagged flows, and their keys by campaign."""
    timeline = Timeline([one.chunk for one in flagged])
    for one in flagged:
        keys = {}
        for number, (label, campaign) in enumerate(sought):
            near = flagged[timeline.around(one.chunk, 0, campaign.reach_us)]
            if parts := [other.keys[label] for other in near if label in other.keys]:
                keys[number] = np.unique(np.concatenate(parts))
        if keys:
            yield one, keys


def _trails(sought: list[_Sought], task: tuple[Flagged, dict[int, Array]]) -> dict[int, Array]:
    flagged, keys = task
    chunk, verdicts = flagged.chunk, flagged.verdicts.read()
    flows, indices = chunk.flows.read(), np.arange(chunk.first, chunk.end)
    labels = np.zeros(len(flows), np.int32)
    labels[verdicts["index"] - chunk.first] = verdicts["label"]
    return {n: sought[n][1].trail(flows, indices, labels == sought[n][0], keys[n]) for n in keys}


class _Walk:
    """Along a trail, of which it holds only what the search can still reach."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._parts, self._new = [np.empty(0, STEP)], 0
        self._found = [np.empty(0, np.int64)]

    def add(self, steps: Array) -> None:
        self._parts.append(steps)
        self._new += len(steps)
        if self._new * _LOOK_BACK_PER_STEP > len(self._parts[0]):
            self._look()

    def finish(self) -> Array:
        if self._new:
            self._look()
        return np.unique(np.concatenate(self._found))

    def _look(self) -> None:
        trail, self._parts = concat_rows(self._parts, STEP), []
        self._found.append(self._campaign.companions(trail))
        oldest = np.searchsorted(trail["start_us"], trail["start_us"][-1] - self._campaign.reach_us)
        self._parts, self._new = [trail[oldest:].copy()], 0
