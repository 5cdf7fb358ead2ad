"""Report a scan's progress and warnings to its caller."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from nadscan.core.errors import InputWarning
from nadscan.core.formatting import printable


class Listener:
    """Receives a scan's messages. By default, problems become warnings and the rest is ignored."""

    def progress(
        self, doing: str, total: int | None
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Return a context manager for one stage. Its value is called with each amount done."""
        return nullcontext(lambda amount: None)

    def note(self, text: str) -> None:
        """Report information that needs no action."""

    def warning(self, text: str) -> None:
        """Report something that should be fixed, although no traffic was missed."""

    def problem(self, text: str) -> None:
        """Report why some traffic was missed."""
        warnings.warn(printable(text), InputWarning, stacklevel=2)


DEFAULT_LISTENER = Listener()
