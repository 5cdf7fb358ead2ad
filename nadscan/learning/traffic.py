"""The `traffic` data set: real harmless flows, with simulated episodes mixed in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.errors import InputError
from nadscan.features import behaviour
from nadscan.flow import Array, Flows
from nadscan.inputs.options import DateOrder
from nadscan.inputs.reading import read_sources
from nadscan.inputs.sources import find_sources
from nadscan.learning.simulate.chance import Chance
from nadscan.learning.simulate.episode import HARMLESS, NOT_LEARNT
from nadscan.learning.simulate.scene import REAL, Scene, mixed_scene, real_scene
from nadscan.timeline import slices

_ROWS_PER_EPISODE = 40
_REAL_ROWS_PER_SCENE = 100
_REAL_ROWS = 100_000  # From all recordings together, as they are.
_BACKGROUND_FLOWS = 20_000  # The longest stretch of a recording that goes into one scene.


@dataclass(frozen=True)
class Recording:
    name: str
    scene: Scene

    def description(self) -> dict[str, Any]:
        return {
            "file": self.name,
            "flows": len(self.scene.flows),
            "harmless_flows": int(np.sum(self.scene.targets == HARMLESS)),
        }


@dataclass(frozen=True)
class Rows:
    features: Array
    targets: Array
    recordings: Array  # Which recording each row's scene was built on.
    scenes: Array  # And which scene it is from.
    is_real: Array


def read_recordings(paths: Sequence[str], date_order: DateOrder | None) -> list[Recording]:
    """Each file is a recording of its own. Any damage stops the training."""
    recordings = []
    for source in find_sources(paths):
        reading = read_sources([source], date_order).timed()
        if reading.problems:
            raise InputError(reading.problems[0])
        if len(reading.flows):
            recordings.append(Recording(Path(source.path).name, real_scene(reading.flows)))
    if not any(np.any(recording.scene.targets == HARMLESS) for recording in recordings):
        raise InputError(f"{', '.join(paths)}: no harmless flows to learn from")
    return sorted(recordings, key=lambda recording: recording.name)


def training_rows(
    recordings: Sequence[Recording], scenes: int, seed: int, on_done: Callable[[int], None]
) -> Rows:
    sizes = np.array([len(recording.scene.flows) for recording in recordings])
    quotas = np.ceil(_REAL_ROWS * sizes / sizes.sum()).astype(int)
    parts = [
        (number, *_sampled(recording.scene, quotas[number], Chance(seed)))
        for number, recording in enumerate(recordings)
    ]
    for scene_number in range(scenes):
        chance = Chance(seed, scene_number)
        # Large recordings come up more often, but not so much that they drown the variety.
        number = chance.one_of(dict(enumerate(np.sqrt(sizes))))
        scene = mixed_scene(_stretch(recordings[number].scene, chance), chance)
        parts.append((number, *_sampled(scene, _REAL_ROWS_PER_SCENE, chance)))
        on_done(1)
    # With a recording's rows side by side, unshuffled folds mostly leave whole recordings out.
    numbers, features, targets, is_real = zip(*sorted(parts, key=lambda p: p[0]), strict=True)
    counts = [len(part) for part in targets]
    return Rows(
        features=np.concatenate(features),
        targets=np.concatenate(targets),
        recordings=np.repeat(numbers, counts),
        scenes=np.repeat(np.arange(len(parts)), counts),
        is_real=np.concatenate(is_real),
    )


def _stretch(scene: Scene, chance: Chance) -> Scene:
    first = chance.numbers.integers(max(len(scene.flows) - _BACKGROUND_FLOWS, 0) + 1)
    part = slice(first, first + _BACKGROUND_FLOWS)
    return Scene(scene.flows[part], scene.targets[part], scene.episodes[part])


def _sampled(scene: Scene, real_rows: int, chance: Chance) -> tuple[Array, Array, Array]:
    """The same number of rows from each episode, so that a flood outweighs no slow scan."""
    chosen = []
    for episode in np.unique(scene.episodes):
        rows = np.flatnonzero((scene.episodes == episode) & (scene.targets != NOT_LEARNT))
        if episode == REAL:
            chosen.append(chance.numbers.permutation(rows)[:real_rows])
        elif len(rows):
            # An episode's start is where it is hardest to judge, so it is drawn from most.
            weights = 1 / (np.arange(len(rows)) + 100)
            count = min(_ROWS_PER_EPISODE, len(rows))
            chosen.append(chance.numbers.choice(rows, count, False, weights / weights.sum()))
    rows = np.sort(np.concatenate(chosen))
    return _features_of(scene.flows, rows), scene.targets[rows], scene.episodes[rows] == REAL


def _features_of(flows: Flows, rows: Array) -> Array:
    parts = [np.empty((0, len(behaviour.NAMES)), np.float32)]
    for part in slices(flows, behaviour.LOOK_BACK_US):
        first = part.offset + part.look_back
        wanted = rows[(rows >= first) & (rows < part.offset + len(part.flows))]
        parts.append(behaviour.compute(part.flows, part.look_back)[wanted - first])
    return np.concatenate(parts)
