"""Draw a host's contacts over time.

Each contact is a dot at the height of the pause since the last one with that server. A beacon is
then a level band at any scale, where marks on a line would run together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import is_group_address
from nadscan.core.flow import SECOND_US, Array, Flows
from nadscan.core.hashes import host_hashes
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_look_up
from nadscan.incidents.incident import Incident
from nadscan.outputs.chart import Chart, build_chart
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.totals import Histogram

_WIDTH = 600
_MIN_PAUSE_S = 0.5  # Quicker connections are one contact.
_FIRSTS_Y, _TOP_Y, _BOTTOM_Y = 6, 20, 96
_PAUSES = {1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 86_400: "1 day"}
_MAX_DOTS = 2000  # Of one colour.
_CONTACT = np.dtype([("start_us", "i8"), ("server", "i8"), ("is_routine", "?")])


class Picture(NamedTuple):
    chart: Chart
    levels: list[tuple[float, str]]  # The height and the label of each line of the grid.
    paths: list[tuple[str, str]]  # A severity or "other", and its dots as an SVG path.


def pictures(result: ScanResult, hosts: Sequence[Sequence[Incident]]) -> list[Picture | None]:
    """Take each host's incidents. A live scan keeps no flows, and so has no pictures."""
    wanted = [[host_hashes(one.activity.top_flows, "src")[0] for one in own] for own in hosts]
    parts: list[list[tuple[Array, Array]]] = [[] for _ in hosts]
    for chunk in result.inputs.timeline.chunks if hosts else ():
        flows = chunk.flows.view()
        sources = host_hashes(flows, "src")
        for own, hashes in zip(parts, wanted, strict=True):
            rows = np.flatnonzero(np.isin(sources, hashes))
            own.append((_contacts(flows.take(rows)), chunk.indices_of(rows)))
    return list(map(_picture, parts, hosts))


def _contacts(flows: Flows) -> Array:
    is_asked = is_look_up(flows)
    is_routine = is_asked & ~facts.is_from_name_log(flows) | is_group_address(flows, "dst")
    servers = np.where(is_asked, ~key_hashes(flows, ("domain",)), key_hashes(flows, ("server",)))
    return np.rec.fromarrays([flows["start_us"], servers, is_routine], _CONTACT)


def _picture(parts: Sequence[tuple[Array, Array]], incidents: Sequence[Incident]) -> Picture | None:
    if not sum(len(rows) for rows, _ in parts):
        return None
    rows, indices = (np.concatenate(column) for column in zip(*parts, strict=True))
    tones = np.full(len(rows), "other", "U8")
    for one in sorted(incidents, key=lambda one: one.severity):
        tones[np.isin(indices, one.activity.members["index"])] = one.severity.value
    is_shown = (tones != "other") | ~rows["is_routine"]
    order = np.flatnonzero(is_shown)[rows["server"][is_shown].argsort(stable=True)]
    if not len(order):
        return None
    times_us, servers, tones = rows["start_us"][order], rows["server"][order], tones[order]
    is_first = np.append(True, servers[1:] != servers[:-1])
    pauses_s = np.diff(times_us, prepend=0) / SECOND_US
    is_contact = is_first | (pauses_s >= _MIN_PAUSE_S)

    chart = build_chart(Histogram.of(times_us), _WIDTH)
    longest_s = max(pauses_s[~is_first].max(initial=0), 60)

    def height(seconds: Array) -> Array:
        share = np.log(seconds.clip(_MIN_PAUSE_S) / _MIN_PAUSE_S) / np.log(longest_s / _MIN_PAUSE_S)
        return np.asarray(_BOTTOM_Y - share * (_BOTTOM_Y - _TOP_Y))

    x = (times_us - chart.first_us) / (chart.end_us - chart.first_us) * _WIDTH
    y = np.where(is_first, _FIRSTS_Y, height(pauses_s))
    dots = np.column_stack([x.clip(0, _WIDTH), y]).round()
    paths = []
    for tone in ("other", "low", "medium", "high", "critical"):
        own = np.unique(dots[is_contact & (tones == tone)].astype(int), axis=0)
        own = own[:: len(own) // _MAX_DOTS + 1]
        paths += [(tone, "".join(f"M{x} {y}h0" for x, y in own.tolist()))] * bool(len(own))
    levels = [(float(height(np.array(s))), label) for s, label in _PAUSES.items() if s <= longest_s]
    return Picture(chart, [(_FIRSTS_Y, "first"), *levels], paths)
