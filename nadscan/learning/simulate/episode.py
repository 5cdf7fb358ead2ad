"""Label the flows of an episode (one simulated activity) with what a model should learn."""

from typing import NamedTuple

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.model.model import NORMAL

_ATTACKS = ("port-scan", "host-sweep", "flood", "reflection", "password-guessing")
CLASSES: tuple[str, ...] = (NORMAL, *_ATTACKS)
HARMLESS, PORT_SCAN, HOST_SWEEP, FLOOD, REFLECTION, PASSWORD_GUESSING = range(len(CLASSES))
NOT_LEARNT = -1
BACKDROP = -2  # Part of an attack other than the one to learn. A scene makes it NOT_LEARNT.

# Windows look only backwards, so an attack's first flows are no different from harmless ones.
# Teaching them as attacks would teach false alarms. Incidents collect them afterwards.
_HARMLESS_UNTIL = 0.4


class Episode(NamedTuple):
    flows: Flows  # Times count from zero.
    targets: Array  # Each is an index into CLASSES, NOT_LEARNT or BACKDROP.


def harmless(flows: Flows) -> Episode:
    return Episode(flows, np.full(len(flows), HARMLESS))


def attack(flows: Flows, target: int, progress: Array) -> Episode:
    """Label an attack. `progress` reaches 1 at the flow from which an observer could be sure."""
    stages = [progress < _HARMLESS_UNTIL, progress < 1]
    return Episode(flows, np.select(stages, [HARMLESS, NOT_LEARNT], target))
