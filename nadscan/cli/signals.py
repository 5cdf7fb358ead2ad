"""Ctrl-C, SIGTERM and SIGHUP."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_STOPPING = (signal.SIGINT, signal.SIGTERM)


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP, raised so that drafts are removed and the summary is written."""


@contextmanager
def _handled(
    numbers: tuple[int, ...], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, one in earlier.items():
            signal.signal(number, one)


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt if number == signal.SIGINT else Terminated


def terminating_cleanly() -> AbstractContextManager[None]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return _handled((signal.SIGTERM, *[signal.SIGHUP] * (not is_under_nohup)), _interrupt)


def on_stop_signal(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """The first signal calls `stop`. One that follows a second or more later interrupts.

    `timeout` and `sudo` pass a signal on as well as sharing it, so that one may come twice.
    """
    first_at: list[float] = []

    def handle(number: int, frame: FrameType | None) -> None:
        if not first_at:
            first_at.append(time.monotonic())
            stop()
        elif time.monotonic() > first_at[0] + 1:
            _interrupt(number, frame)

    return _handled(_STOPPING, handle)
