"""Sessions which suggest that a guesser found the password."""

import numpy as np

from nadscan.features import window
from nadscan.features.groups import group_numbers
from nadscan.features.keys import CONVERSATION
from nadscan.features.traits import is_more_than_a_login, is_short_login, is_to_login_port
from nadscan.flow import SECOND_US, Array, Flows, Mask
from nadscan.hashes import combined, host_numbers

_FEWEST_LOGINS, _SPAN_US = 10, 3600 * SECOND_US


class SessionsAfterLogins:
    """The search for flows that carried real data, from a client that had often come with none."""

    key, reach_us, looks_on = CONVERSATION, _SPAN_US, True

    def kept_and_marked(self, flows: Flows, is_flagged: Mask) -> tuple[Mask, Mask]:
        is_short = is_short_login(flows)
        return is_short | (is_to_login_port(flows) & is_more_than_a_login(flows)), is_short

    def companions(self, trail: Array) -> Array:
        groups, is_short = group_numbers(trail["key"], trail["key"]), trail["is_marked"]
        clock, marks = trail["start_us"].copy(), is_short.astype(np.int8)
        logins = window.slide(clock, _SPAN_US, groups, groups, marks)[window.MARKED_FLOWS]
        return np.asarray(trail["place"][~is_short & (logins >= _FEWEST_LOGINS)])


class RecentGuesses:
    """The last hour's flagged logins, which may have been found before the session is."""

    def __init__(self) -> None:
        self._conversations = self._times_us = np.empty(0, np.int64)

    def unrelated_sessions(self, flows: Flows, is_flagged: Mask) -> Mask:
        """Of some findings of guessing: the sessions with a service not guessed at."""
        hosts = combined(host_numbers(flows, "src"), host_numbers(flows, "dst"))
        own, own_us = combined(hosts, flows["dst_port"]), flows["start_us"]
        guessed = np.append(self._conversations, own[is_flagged])
        guessed_us = np.append(self._times_us, own_us[is_flagged])
        is_recent = guessed_us > guessed_us.max(initial=0) - _SPAN_US
        self._conversations, self._times_us = guessed[is_recent], guessed_us[is_recent]

        # Complex numbers sort by their real part first, so this searches within a conversation.
        ranks = np.unique(np.append(own, guessed), return_inverse=True)[1]
        guesses = np.sort(ranks[len(own) :] + 1j * guessed_us)
        first, last = (
            guesses.searchsorted(ranks[: len(own)] + 1j * time_us, "right")
            for time_us in (own_us - _SPAN_US, own_us)
        )
        return np.asarray(is_more_than_a_login(flows) & ~is_flagged & (first == last))
