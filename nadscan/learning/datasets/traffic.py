"""The `traffic` data set: real harmless flows, with simulated episodes mixed in."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.errors import InputError
from nadscan.features import behaviour
from nadscan.features.schemas import SCHEMAS
from nadscan.flow import Array
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.reading import read_sources
from nadscan.inputs.sources import find_sources
from nadscan.learning.datasets.examples import Examples, Request
from nadscan.learning.datasets.folder import data_folder
from nadscan.learning.fingerprints import flow_fingerprints
from nadscan.learning.names import Dataset
from nadscan.learning.simulate.chance import Chance
from nadscan.learning.simulate.episode import CLASSES, HARMLESS, NOT_LEARNT
from nadscan.learning.simulate.scene import REAL, Scene, mixed_scene, real_scene
from nadscan.table import Category, Table, join_tables

_ROWS_PER_EPISODE = 40
_REAL_ROWS_PER_SCENE = 100
_REAL_ROWS = 100_000  # From all recordings together, as they are.
_BACKGROUND_FLOWS = 20_000  # The longest stretch of a recording that goes into one scene.
_FEWEST_RECORDINGS_TO_HOLD_OUT = 8
_LEARNT_SHARE = 0.8
_SCENES_PER_MESSAGE = 20

_log = logging.getLogger(__name__)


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
    features: Table
    targets: Array
    recordings: Array  # Which recording each row's scene was built on.
    scenes: Array  # And which scene it is from.
    is_real: Array
    fingerprints: Array

    def groups(self) -> tuple[str, Array]:
        """What may only be held out whole, in words and by number."""
        if len(np.unique(self.recordings)) >= _FEWEST_RECORDINGS_TO_HOLD_OUT:
            return "whole recordings", self.recordings
        return "whole scenes", self.scenes


def load(request: Request) -> Examples:
    recordings, rows = simulate(request)
    held_out, groups = rows.groups()
    ranks = np.random.default_rng(request.seed).permutation(groups.max() + 1)[groups]
    order = np.argsort(ranks, kind="stable")
    # The groups after the one that the share falls in, unless that is the last.
    middle = min(ranks[order[int(_LEARNT_SHARE * len(order))]] + 1, ranks.max())
    return Examples(
        dataset=Dataset.TRAFFIC,
        schema=request.schema or "behaviour",
        table=rows.features,
        column_sets=(behaviour.NAMES,),
        classes=CLASSES,
        targets=rows.targets,
        attack_types=Category.of(CLASSES, rows.targets),
        fingerprints=rows.fingerprints,
        sources=[recording.description() for recording in recordings],
        first_held_out=int(np.sum(ranks < middle)),
        held_out=held_out,
        card={"simulated_scenes": request.scenes},
    )[order]


def simulate(request: Request) -> tuple[list[Recording], Rows]:
    usual = data_folder() / Dataset.TRAFFIC / "train"
    if not request.paths and not usual.is_dir():
        raise InputError(f"name harmless traffic with --data, or put it in {usual}")
    _log.info("reading the harmless traffic")
    recordings = read_recordings(request.paths or [str(usual)], request.options)
    schema = request.schema or "behaviour"
    return recordings, training_rows(recordings, request.scenes, request.seed, schema)


def read_recordings(paths: Sequence[str], options: ReadOptions | None) -> list[Recording]:
    """Each file is a recording of its own. Any damage stops the training."""
    recordings = []
    for source in find_sources(paths):
        reading = read_sources([source], options).timed()
        if reading.problems:
            raise InputError(reading.problems[0])
        if len(reading.flows):
            recordings.append(Recording(Path(source.path).name, real_scene(reading.flows)))
    if not any(np.any(recording.scene.targets == HARMLESS) for recording in recordings):
        raise InputError(f"{', '.join(paths)}: no harmless flows to learn from")
    return sorted(recordings, key=lambda recording: recording.name)


def training_rows(recordings: Sequence[Recording], scenes: int, seed: int, schema: str) -> Rows:
    sizes = np.array([len(recording.scene.flows) for recording in recordings])
    quotas = np.ceil(_REAL_ROWS * sizes / sizes.sum()).astype(int)
    parts = [
        (number, *_sampled(recording.scene, quotas[number], Chance(seed), schema))
        for number, recording in enumerate(recordings)
    ]
    for scene_number in range(scenes):
        chance = Chance(seed, scene_number)
        # Large recordings come up more often, but not so much that they drown the variety.
        number = chance.one_of(dict(enumerate(np.sqrt(sizes))))
        scene = mixed_scene(_stretch(recordings[number].scene, chance), chance)
        parts.append((number, *_sampled(scene, _REAL_ROWS_PER_SCENE, chance, schema)))
        if (scene_number + 1) % _SCENES_PER_MESSAGE == 0:
            _log.info(f"scene {scene_number + 1} of {scenes} simulated")
    # With a recording's rows side by side, unshuffled folds mostly leave whole recordings out.
    parts.sort(key=lambda part: part[0])
    numbers, features, targets, is_real, fingerprints = zip(*parts, strict=True)
    counts = [len(part) for part in targets]
    return Rows(
        features=join_tables(features),
        targets=np.concatenate(targets),
        recordings=np.repeat(numbers, counts),
        scenes=np.repeat(np.arange(len(parts)), counts),
        is_real=np.concatenate(is_real),
        fingerprints=np.concatenate(fingerprints),
    )


def _stretch(scene: Scene, chance: Chance) -> Scene:
    first = chance.numbers.integers(max(len(scene.flows) - _BACKGROUND_FLOWS, 0) + 1)
    part = slice(first, first + _BACKGROUND_FLOWS)
    return Scene(scene.flows[part], scene.targets[part], scene.episodes[part])


def _sampled(
    scene: Scene, real_rows: int, chance: Chance, schema: str
) -> tuple[Table, Array, Array, Array]:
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
    features = [
        table[rows[(rows >= part.own.start) & (rows < part.own.stop)] - part.own.start]
        for part, table in SCHEMAS[schema].tables(scene.flows)
    ]
    is_real, flows = scene.episodes[rows] == REAL, scene.flows.take(rows)
    return join_tables(features), scene.targets[rows], is_real, flow_fingerprints(flows)
