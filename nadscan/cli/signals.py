"""Handle Ctrl-C, SIGTERM and SIGHUP, so that a command ends cleanly."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM or SIGHUP, so that temporary files are removed and the summary written."""


@contextmanager
def _handling(
    signums: tuple[int, ...], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    previous = {signum: signal.signal(signum, handler) for signum in signums}
    try:
        yield
    finally:
        for signum, old_handler in previous.items():
            signal.signal(signum, old_handler)


def _interrupt(signum: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt if signum == signal.SIGINT else Terminated


def terminating_cleanly() -> AbstractContextManager[None]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return _handling((signal.SIGTERM, *[signal.SIGHUP] * (not is_under_nohup)), _interrupt)


def on_stop_signal(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """Call `stop` on the first signal, and interrupt on another that comes over a second later.

    One signal may arrive twice, because `timeout` and `sudo` forward what the whole group receives.
    """
    first_at: list[float] = []

    def handle(signum: int, frame: FrameType | None) -> None:
        if not first_at:
            first_at.append(time.monotonic())
            stop()
        elif time.monotonic() > first_at[0] + 1:
            _interrupt(signum, frame)

    return _handling(_STOP_SIGNALS, handle)
