"""Log the steps of a long task, each with an estimate of the time that is left."""

import logging
import time

_log = logging.getLogger(__name__)


class Steps:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._began = total, 0, time.monotonic()

    def log(self, message: str) -> None:
        """The estimate assumes that the remaining steps take as long as those so far."""
        self._done += 1
        left_s = (time.monotonic() - self._began) * (self._total - self._done) / self._done
        _log.info(message, extra={"left_s": left_s})
