"""Drive a live scan step by step: each write of some bytes runs one round."""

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


class ManualStream(LiveStream):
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
        self.stream, self.config = ManualStream(), load_config(settings)
        self.collector, self.lateness_s = Collector([self.stream], ReadOptions()), lateness_s
        inputs = LoadedInputs(
            Timeline(),
            self.collector.reports,
            uids=self.collector.uids,
            names=self.collector.names.texts,
            machines=self.collector.names.machines,
            look_ups=self.collector.names.look_ups,
        )
        self.rounds, self.alerts = Rounds(self.config, inputs, lateness_s, 1000), []
        self.feed = self.collector.feeds[0]
        self.feed.start()
        self._wait()

    def write(self, part, idle_s=0):
        """Write the bytes, or end the input if `part` is None. Return the round's alerts."""
        known = len(self.alerts)
        if part != b"":
            self.stream.is_waiting = False
            self.stream.parts.put(part)
            self._wait()
        self.feed._last_timestamp_at -= idle_s
        self._run_round()
        return self.alerts[known:]

    def write_all(self, parts):
        for part in [*parts, None]:
            self.write(part)
        return self

    def _wait(self):
        while not (self.stream.is_waiting or self.feed.is_over):
            self._run_round() if self.feed.is_full else time.sleep(0.001)

    def _run_round(self):
        updates = self.rounds.run(self.collector.poll(self.lateness_s * 10**6))
        self.alerts += [to_alert(incident, self.config.model) for incident in updates]

    @property
    def final_alerts(self):
        latest = {alert.id: alert for alert in self.alerts}.values()
        return alert_fields(alert for alert in latest if not alert.is_withdrawn)

    @property
    def summary(self):
        return nadscan.Report(self.rounds.result()).summary


def alert_fields(alerts):
    return sorted((a.start, a.end, a.message, a.severity, a.flows) for a in alerts)


def cut(content, pieces):
    """Split the content into pieces, even within a line or a packet."""
    size = len(content) // pieces + 1
    return [content[start : start + size] for start in range(0, len(content), size)]
