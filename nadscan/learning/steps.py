"""Log the steps of a long task, each with an estimate of the time that is left."""

import logging
import time

_log = logging.getLogger(__name__)


class Steps:
    def __init__(self, total: int) -> None:
        self._total, self._began = total, time.monotonic()

    def log(self, done: int, message: str) -> None:
        """The estimate takes the remaining steps to be as long as those so far."""
        left_s = (time.monotonic() - self._began) * (self._total - done) / max(done, 1)
        _log.info(message, extra={"left_s": left_s})
