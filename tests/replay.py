"""A live scan that a test moves on by hand: it writes some bytes, and one round is played."""

import queue
import time

import nadscan
from nadscan.inputs.live.collector import Collector
from nadscan.inputs.live.streams import LiveStream
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.timeline import Timeline
from nadscan.outputs.alert import to_alert
from nadscan.pipeline.live.rounds import Rounds
from nadscan.pipeline.settings import load_config


class Written(LiveStream):
    def __init__(self):
        super().__init__("written")
        self.parts, self.is_waiting = queue.SimpleQueue(), False

    def readinto1(self, buffer, /):
        if not (self._unread or self._is_over):
            self.is_waiting = True
            part = self.parts.get()
            self._unread, self._is_over = part or b"", part is None
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    def _receive(self, max_bytes, wait_s):
        raise NotImplementedError

    def close(self):
        pass


class Replay:
    def __init__(self, lateness_s=600, **settings):
        self.written, self.config = Written(), load_config(settings)
        self.collector, self.lateness_s = Collector([self.written], ReadOptions()), lateness_s
        reading = LoadedInputs(Timeline(), self.collector.reports, uids=self.collector.uids)
        self.rounds, self.alerts = Rounds(self.config, reading, lateness_s, 1000), []
        self.feed = self.collector.feeds[0]
        self.feed.start()
        self._wait()

    def write(self, part, idle_s=0):
        """None is the end of the input. Returns the round's alerts."""
        known = len(self.alerts)
        if part != b"":
            self.written.is_waiting = False
            self.written.parts.put(part)
            self._wait()
        self.feed._timed_at -= idle_s
        self._play()
        return self.alerts[known:]

    def all_of(self, parts):
        for part in [*parts, None]:
            self.write(part)
        return self

    def _wait(self):
        while not (self.written.is_waiting or self.feed.is_over):
            self._play() if self.feed.is_full else time.sleep(0.001)

    def _play(self):
        news = self.rounds.run(self.collector.poll(self.lateness_s * 10**6))
        self.alerts += [to_alert(incident, self.config.model) for incident in news]

    @property
    def last_words(self):
        latest = {alert.id: alert for alert in self.alerts}.values()
        return facts(alert for alert in latest if not alert.is_withdrawn)

    @property
    def summary(self):
        return nadscan.Report(self.rounds.result()).summary


def facts(alerts):
    return sorted((one.start, one.end, one.message, one.severity, one.flows) for one in alerts)


def cut(content, pieces):
    """Anywhere, also within a line or a packet."""
    size = len(content) // pieces + 1
    return [content[at : at + size] for at in range(0, len(content), size)]
