"""Whoever waits for a scan: what they hear of its progress and its troubles."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from nadscan.core.errors import InputWarning
from nadscan.core.formatting import printable


class Listener:
    """This one warns of problems, and is otherwise silent."""

    def progress(
        self, doing: str, total: int | None
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Gives a function that is called with each amount done."""
        return nullcontext(lambda amount: None)

    def note(self, text: str) -> None:
        """Something that is no fault."""

    def warning(self, text: str) -> None:
        """Something to put right, although no traffic went unseen."""

    def problem(self, text: str) -> None:
        """Why some traffic went unseen."""
        warnings.warn(printable(text), InputWarning, stacklevel=2)


DEFAULT_LISTENER = Listener()
