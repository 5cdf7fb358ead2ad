"""Tell which sessions follow password guesses by the same client at the same service."""

from collections.abc import Iterator, Sequence

import numpy as np

from nadscan.features.keys import CONVERSATION, key_hashes
from nadscan.features.traits import is_session
from nadscan.flow import Array, Flows, Mask, join_rows
from nadscan.hashes import combined
from nadscan.incidents.classes import incident_class

# A session by its place among all flows, with the hash of its client, server and service.
SESSION = np.dtype([("place", "i8"), ("key", "i8")])

_GUESSED = np.dtype([("key", "i8"), ("first_us", "i8"), ("last_us", "i8")])


def guessing_labels(class_names: Sequence[str]) -> Iterator[int]:
    return (label for label, name in enumerate(class_names) if incident_class(name).seeks_entry)


def sessions_of(flows: Flows, places: Array) -> Array:
    rows = np.flatnonzero(is_session(flows))
    sessions = np.empty(len(rows), SESSION)
    sessions["place"], sessions["key"] = places[rows], key_hashes(flows.take(rows), CONVERSATION)
    return sessions


class Guesses:
    """When each client guessed at each service. A model may have several classes of guessing."""

    def __init__(self) -> None:
        self._guessed = np.empty(0, _GUESSED)  # Sorted by key.

    def add(self, flows: Flows, labels: Array) -> None:
        if not len(flows):
            return
        new = np.empty(len(flows), _GUESSED)
        new["key"], new["first_us"] = _keys(flows, labels), flows["start_us"]
        new["last_us"] = new["first_us"]
        both = join_rows([self._guessed, new], _GUESSED)
        both = both.take(both["key"].argsort(kind="stable"))
        firsts = np.flatnonzero(np.append(True, both["key"][1:] != both["key"][:-1]))
        self._guessed = both.take(firsts)
        self._guessed["first_us"] = np.minimum.reduceat(both["first_us"], firsts)
        self._guessed["last_us"] = np.maximum.reduceat(both["last_us"], firsts)

    def precede(self, flows: Flows, labels: Array | int) -> Mask:
        """Which of these flows came after a guess, however long after."""
        if not len(self._guessed):
            return np.zeros(len(flows), np.bool_)
        keys = _keys(flows, labels)
        known = self._guessed.take(self._guessed["key"].searchsorted(keys), mode="clip")
        return np.asarray((known["key"] == keys) & (known["first_us"] <= flows["start_us"]))

    def keep_latest(self, count: int) -> None:
        if len(self._guessed) > count:
            self._guessed = self._guessed.take(np.sort(self._guessed["last_us"].argsort()[-count:]))


def _keys(flows: Flows, labels: Array | int) -> Array:
    return combined(key_hashes(flows, CONVERSATION), np.asarray(labels))
