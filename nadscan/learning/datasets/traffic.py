"""The `traffic` data set: real flows, with simulated episodes mixed in."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from nadscan.core.errors import InputError
from nadscan.core.flow import SECOND_US, Array, Flows
from nadscan.core.table import Category, Table, concat_tables
from nadscan.features import behaviour
from nadscan.features.schemas import SCHEMAS
from nadscan.inputs.timeline import Timeline
from nadscan.learning.datasets.examples import Examples, Request, flow_fingerprints
from nadscan.learning.datasets.networks import (
    Network,
    read_networks,
    with_labelled_attacks,
    without_flagged,
)
from nadscan.learning.names import DEFAULT_SCENES, DEFAULT_TEST_SCENES, Dataset
from nadscan.learning.simulate.distributions import Distributions
from nadscan.learning.simulate.episode import CLASSES, HARMLESS, NOT_LEARNT
from nadscan.learning.simulate.scene import ATTACKS_PER_SCENE, REAL, Scene, mixed_scene

_ROWS_PER_EPISODE = 10
_REAL_ROWS_PER_SCENE = 12
_REAL_ROWS = 100_000  # From all networks together, as they are.
_ROWS_PER_LABEL = 10_000
_BACKGROUND_FLOWS, _BACKGROUND_US = 10_000, 7200 * SECOND_US  # The most of either in a scene.
_STRETCHES = 4  # Of a single network's time, which then stand in for networks.
_MIN_HARMLESS_FLOWS, _MIN_LABELLED_FLOWS = 100, 40
_MAX_CLASSES = 24
_SCENES_PER_MESSAGE = 50

_log = logging.getLogger(__name__)


class Origin(IntEnum):
    RECORDED = 0  # A real flow, among the flows that it was recorded with.
    BACKGROUND = 1  # A real flow in a scene.
    ATTACK = 2  # Simulated. An attack's first flows are taught as harmless.
    LOOKALIKE = 3


@dataclass(frozen=True)
class Rows:
    features: Table
    targets: Array
    groups: Array  # What may only be held out whole: a network, or a stretch of the only one.
    origins: Array
    fingerprints: Array

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        tables, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(concat_tables(tables), *map(np.concatenate, columns))

    def __getitem__(self, rows: Array) -> "Rows":
        return Rows(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Traffic:
    classes: tuple[str, ...]
    networks: list[Network]
    scenes: int
    rows: Rows

    @property
    def held_out(self) -> str:
        return "whole networks" if len(self.networks) > 1 else "whole stretches of time"

    @property
    def group_names(self) -> list[str]:
        if len(self.networks) > 1:
            return [network.name for network in self.networks]
        return [f"Stretch {number + 1} of {_STRETCHES}" for number in range(_STRETCHES)]

    @property
    def sources(self) -> list[dict[str, Any]]:
        return [{"file": name} for network in self.networks for name in network.files]

    @property
    def card(self) -> dict[str, Any]:
        return {
            "simulated_scenes": self.scenes,
            "learnt_labels": any(np.any(one.targets > HARMLESS) for one in self.networks),
            "networks": [network.description() for network in self.networks],
        }


def load(request: Request) -> Examples:
    traffic = for_training(request) if request.for_training else _for_testing(request)
    rows = traffic.rows
    return Examples(
        dataset=Dataset.TRAFFIC,
        schema=request.schema or "behaviour",
        table=rows.features,
        column_sets=(behaviour.NAMES,),
        classes=traffic.classes,
        targets=rows.targets,
        attack_types=Category.of(traffic.classes, rows.targets),
        fingerprints=rows.fingerprints,
        sources=traffic.sources,
        first_held_out=int(np.sum(rows.groups < rows.groups.max())),
        held_out=traffic.held_out,
        is_simulated=rows.origins != Origin.RECORDED,
        card=traffic.card,
    )


def for_training(request: Request) -> Traffic:
    classes, networks = CLASSES, read_networks(request)
    if not request.keep_flagged:
        networks = list(map(without_flagged, networks))
    if request.learn_labels:
        classes, networks = with_labelled_attacks(networks, _MIN_LABELLED_FLOWS)
        if not any(np.any(network.targets > HARMLESS) for network in networks):
            raise InputError(f"no attack's label has the {_MIN_LABELLED_FLOWS} flows to learn it")
        if len(classes) > _MAX_CLASSES:
            raise InputError(f"the labels make {len(classes)} classes. The most is {_MAX_CLASSES}")
    harmless = sum(np.sum(network.targets == HARMLESS) for network in networks)
    if harmless < _MIN_HARMLESS_FLOWS:
        raise InputError(
            f"training needs {_MIN_HARMLESS_FLOWS} harmless flows, and there are {harmless}"
        )
    scenes = request.scenes or DEFAULT_SCENES
    return Traffic(classes, networks, scenes, mixed_rows(networks, scenes, request))


def _for_testing(request: Request) -> Traffic:
    """The user's own labelled attacks if there are any, and otherwise simulated ones."""
    networks = read_networks(request)
    if request.scenes or not request.paths or not any(one.attack_labels for one in networks):
        scenes = request.scenes or DEFAULT_TEST_SCENES
        return Traffic(CLASSES, networks, scenes, mixed_rows(networks, scenes, request))
    classes, (network,) = with_labelled_attacks(networks, fewest_flows=0)
    rows = _rows_at(_as_scene(network), np.flatnonzero(network.targets != NOT_LEARNT), request, 0)
    return Traffic(classes, [network], 0, rows)


def mixed_rows(networks: Sequence[Network], scenes: int, request: Request) -> Rows:
    """In the order of their groups, so that unshuffled folds mostly leave whole ones out."""
    sizes = np.array([len(network.flows) for network in networks])
    is_one = len(networks) == 1

    def as_recorded(number: int) -> Rows:
        network, rng = networks[number], Distributions(request.seed)
        quota = int(np.ceil(_REAL_ROWS * sizes[number] / sizes.sum()))
        places, stretches = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for target in np.setdiff1d(network.targets, NOT_LEARNT):
            drawn = rng.numbers.permutation(np.flatnonzero(network.targets == target))
            places.append(np.sort(drawn[: quota if target == HARMLESS else _ROWS_PER_LABEL]))
            # A labelled attack may be all in one stretch of one network, and no fold can lack it.
            parts = np.arange(len(places[-1])) * (_STRETCHES if is_one else len(networks))
            is_spread = is_one or target != HARMLESS
            stretches.append(parts // len(parts) if is_spread else np.full(len(parts), number))
        rows, groups = np.concatenate(places), np.concatenate(stretches)
        order = np.argsort(rows)
        return _rows_at(_as_scene(network), rows[order], request, groups[order])

    def mixed(scene_number: int) -> Rows:
        rng = Distributions(request.seed, 1, scene_number)
        # Large networks come up more often, but not so much that they drown the variety.
        number = rng.one_of(dict(enumerate(np.sqrt(sizes))))
        middle = int(rng.numbers.integers(sizes[number]))
        scene = mixed_scene(_around(networks[number], middle), rng)
        group = middle * _STRETCHES // sizes[0] if is_one else number
        return _rows_at(scene, _sample(scene, rng), request, group)

    parts = list(map(as_recorded, range(len(networks))))
    in_threads = Parallel(-1, prefer="threads", return_as="generator")
    for done, part in enumerate(in_threads(map(delayed(mixed), range(scenes))), 1):
        parts.append(part)
        if done % _SCENES_PER_MESSAGE == 0 or done == scenes:
            _log.info(f"scene {done} of {scenes} simulated")
    rows = Rows.joined(parts)
    return rows[np.argsort(rows.groups, kind="stable")]


def _as_scene(network: Network) -> Scene:
    return Scene(network.flows, network.targets, np.full(len(network.flows), REAL))


def _around(network: Network, middle: int) -> Scene:
    times_us = network.flows["start_us"]
    first = max(middle - _BACKGROUND_FLOWS // 2, 0)
    near_us = times_us[first : first + _BACKGROUND_FLOWS] - times_us[middle]
    places = first + np.flatnonzero(np.abs(near_us) <= _BACKGROUND_US // 2)
    # Cut off from their windows, labelled attacks would not look like themselves.
    targets = np.where(network.targets[places] == HARMLESS, HARMLESS, NOT_LEARNT)
    return Scene(network.flows.take(places), targets, np.full(len(places), REAL))


def _sample(scene: Scene, rng: Distributions) -> Array:
    """The same number of flows from each episode, so that a flood outweighs no slow scan."""
    chosen = []
    for episode in np.unique(scene.episodes):
        rows = np.flatnonzero((scene.episodes == episode) & (scene.targets != NOT_LEARNT))
        if episode == REAL:
            chosen.append(rng.numbers.permutation(rows)[:_REAL_ROWS_PER_SCENE])
        elif len(rows):
            # An episode's start is where it is hardest to judge, so it is drawn from most.
            weights = 1 / (np.arange(len(rows)) + 50)
            count = min(_ROWS_PER_EPISODE, len(rows))
            chosen.append(rng.numbers.choice(rows, count, False, weights / weights.sum()))
    return np.sort(np.concatenate(chosen))


def _rows_at(scene: Scene, places: Array, request: Request, groups: Array | int) -> Rows:
    episodes = scene.episodes[places]
    real = Origin.BACKGROUND if np.any(scene.episodes != REAL) else Origin.RECORDED
    origins = np.select(
        [episodes == REAL, episodes <= ATTACKS_PER_SCENE], [real, Origin.ATTACK], Origin.LOOKALIKE
    )
    return Rows(
        features=_features_at(scene.flows, places, request.schema or "behaviour"),
        targets=scene.targets[places],
        groups=np.broadcast_to(groups, len(places)),
        origins=origins,
        fingerprints=flow_fingerprints(scene.flows.take(places)),
    )


def _features_at(flows: Flows, places: Array, schema: str) -> Table:
    timeline = Timeline.of(flows)
    pairs = zip(timeline.chunks, SCHEMAS[schema].tables(timeline), strict=True)
    return concat_tables([table[chunk.rows_at(places)] for chunk, (_, table) in pairs])
