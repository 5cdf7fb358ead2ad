"""Follow the load on each victim second by second, and find where it surges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import SECOND_US, Array, concat_rows
from nadscan.engine.grouping import first_rows, group_ids

# From `second` on, a victim's load changes by `change`, and `flows` of its flows begin then.
STEP = np.dtype([("victim", "i8"), ("second", "i8"), ("change", "i8"), ("flows", "i8")])
_UNIT = 1000  # Loads are added in thousandths, so that the order of adding does not matter.

_MIN_RISE = 5  # A surge's peak, over the highest load around it.
_LEVEL_FACTOR = 4
_MAX_PAUSE_S = 300  # A job that runs every few minutes then makes one long, steady surge.
_AROUND_S, _MAX_RAMP_S = 900, 60
# A log begins with stray flows that timed out up to five minutes earlier, which are no baseline.
_MIN_BASELINE_S, _AMPLE_BASELINE_S = 10, 360
_MAX_SILENCE_S = 30  # If no flow at all ends for longer, the sensor may have been off.


@dataclass(frozen=True)
class Surge:
    victim: int
    first_s: int
    end_s: int
    flows: int
    peak: float
    usual: float | None  # The highest load before it, or else after. None if the input lacks both.

    @property
    def is_sudden(self) -> bool:
        return self.usual is not None and self.peak >= _MIN_RISE * self.usual


def steps_of(victims: Array, starts_us: Array, loads: Array, spans_s: Array) -> Array:
    """Each flow adds its load for `spans_s` seconds from its start."""
    starts_s, changes = starts_us // SECOND_US, np.rint(loads * _UNIT).astype(np.int64)
    begins = np.repeat([1, 0], len(victims))
    seconds = np.append(starts_s, (starts_s + spans_s).astype(np.int64))
    return _summed(np.tile(victims, 2), seconds, np.append(changes, -changes), begins)


def merge_steps(parts: Sequence[Array]) -> Array:
    steps = concat_rows(parts, STEP)
    return _summed(*(steps[name] for name in STEP.names or ()))


def _summed(victims: Array, seconds: Array, changes: Array, flows: Array) -> Array:
    """Return one step for each victim and second, sorted by both."""
    if not len(victims):
        return np.empty(0, STEP)
    ids = group_ids(victims)
    ranks = victims[first_rows(ids)].argsort().argsort()
    keys = ranks[ids] * (np.ptp(seconds) + 1) + seconds
    order = keys.argsort()
    firsts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[0]] - 1))
    sums = (np.add.reduceat(column[order], firsts) for column in (changes, flows))
    rows = order[firsts]
    return np.asarray(np.rec.fromarrays([victims[rows], seconds[rows], *sums], STEP))


def loads_of(steps: Array) -> Array:
    """Return the load after each step. A victim's changes add up to zero."""
    return np.asarray(steps["change"].cumsum() / _UNIT)


class Coverage:
    """Knows for how much of any period the sensor was recording."""

    def __init__(self, seconds: Array) -> None:
        """Some flow ended in each of these `seconds`, which are sorted."""
        self._seconds = seconds
        self._totals = np.append(0, np.diff(seconds).clip(max=_MAX_SILENCE_S).cumsum())

    def between(self, first_s: int, end_s: int) -> float:
        first, end = np.interp([first_s, end_s], self._seconds, self._totals)
        return float(end - first)


def find_surges(
    steps: Array, coverage: Coverage, min_load: float, max_without_baseline_s: float
) -> Iterator[Surge]:
    """Yield the periods in which a victim's load is high. One victim's do not overlap.

    A capture that was taken during an attack has no baseline to compare it with.
    """
    for own in np.split(steps, np.flatnonzero(np.diff(steps["victim"])) + 1):
        loads, level, found = loads_of(own), min_load, list[Surge]()
        # A victim that is always above the minimum has its surges at some higher level.
        while level <= loads.max(initial=0):
            for surge in _surges_at(level, own, loads, coverage):
                is_brief = surge.end_s - surge.first_s <= max_without_baseline_s
                if surge.is_sudden or (surge.usual is None and is_brief):
                    found = _with_surge(found, surge)
            level *= _LEVEL_FACTOR
        yield from found


def _with_surge(found: list[Surge], new: Surge) -> list[Surge]:
    """Keep the wider of two surges, unless only the narrower one has a baseline."""
    wider = next((old for old in found if old.first_s <= new.first_s < old.end_s), None)
    if wider and (wider.is_sudden or not new.is_sudden):
        return found
    return [*(old for old in found if old is not wider), new]


def _surges_at(level: float, steps: Array, loads: Array, coverage: Coverage) -> Iterator[Surge]:
    seconds, high = steps["second"], np.flatnonzero(loads >= level)
    pauses_s = np.append(np.inf, seconds[high[1:]] - seconds[high[:-1] + 1])
    firsts = np.flatnonzero(pauses_s > _MAX_PAUSE_S)

    def peak(first_s: float, end_s: float) -> float:
        first = max(seconds.searchsorted(first_s, "right") - 1, 0)
        return float(loads[first : seconds.searchsorted(end_s)].max(initial=0))

    for rows, pauses in zip(*(np.split(a, firsts[1:]) for a in (high, pauses_s)), strict=True):
        first_s, end_s = int(seconds[rows[0]]), int(seconds[rows[-1] + 1])
        enough_s = np.clip((end_s - first_s) / 4, _MIN_BASELINE_S, _AMPLE_BASELINE_S)
        enough_s, usual = pauses[1:].max(initial=enough_s), None
        if (before_s := coverage.between(first_s - _AROUND_S, first_s)) >= enough_s:
            usual = peak(first_s - _AROUND_S, first_s - min(before_s / 2, _MAX_RAMP_S))
        elif (after_s := coverage.between(end_s, end_s + _AROUND_S)) >= enough_s:
            usual = peak(end_s + min(after_s / 2, _MAX_RAMP_S), end_s + _AROUND_S)
        first_s, highest = _onset_s(steps, loads, rows[0], usual or 0), peak(first_s, end_s)
        flows = steps["flows"][slice(*seconds.searchsorted([first_s, end_s]))].sum()
        yield Surge(int(steps["victim"][0]), first_s, end_s, int(flows), highest, usual)


def _onset_s(steps: Array, loads: Array, row: int, usual: float) -> int:
    """Go back from this step to where the load began to rise."""
    seconds = steps["second"]
    earliest = seconds.searchsorted(seconds[row] - _MAX_RAMP_S)
    is_usual = loads[earliest:row] <= max(usual, loads[row] / 100)
    return int(seconds[earliest + np.flatnonzero(is_usual).max(initial=-1) + 1])
