"""Keep guessing incidents that are over, so that a later session can reopen them."""

from collections import deque
from collections.abc import Callable
from itertools import filterfalse

from nadscan.incidents.activity import Activity
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import Incident

MAX_PAST_INCIDENTS = 10_000
MAX_GUESSED_SERVICES = 100_000  # Each client of a service counts separately.


class PastGuessing:
    """Past the limit, the oldest are forgotten."""

    def __init__(self) -> None:
        self._incidents: deque[Incident] = deque(maxlen=MAX_PAST_INCIDENTS)

    def add(self, incidents: list[Incident]) -> None:
        self._incidents.extend(i for i in incidents if incident_class(i.class_name).seeks_entry)

    def take(self, is_wanted: Callable[[Incident], bool]) -> list[Incident]:
        """Remove these incidents, and return them."""
        if taken := list(filter(is_wanted, self._incidents)):
            self._incidents = deque(filterfalse(is_wanted, self._incidents), MAX_PAST_INCIDENTS)
        return taken

    def activities(self) -> list[Activity]:
        return [one.activity for one in self._incidents]
