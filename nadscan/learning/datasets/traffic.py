"""Build the `traffic` data set: real flows, with simulated episodes mixed in."""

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
from nadscan.learning.steps import Steps

_ROWS_PER_EPISODE = 10
_REAL_ROWS_PER_SCENE = 12
_REAL_ROWS = 100_000  # Unmixed real rows, from all networks together.
_ROWS_PER_LABEL = 10_000
_BACKGROUND_FLOWS, _BACKGROUND_US = 10_000, 7200 * SECOND_US  # The maxima for one scene.
_TIME_RANGES = 4  # A single network is split into this many groups by time.
_MIN_HARMLESS_FLOWS, _MIN_LABELLED_FLOWS = 100, 40
_MAX_CLASSES = 24
_SCENES_PER_MESSAGE = 50


class Origin(IntEnum):
    RECORDED = 0  # A real flow, among the flows that it was recorded with.
    BACKGROUND = 1  # A real flow in a scene.
    ATTACK = 2  # Simulated. An attack's first flows are taught as harmless.
    LOOKALIKE = 3


@dataclass(frozen=True)
class Rows:
    features: Table
    targets: Array
    groups: Array  # A group is held out whole. It is a network, or a time range of the only one.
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
        return [f"Stretch {index + 1} of {_TIME_RANGES}" for index in range(_TIME_RANGES)]

    @property
    def sources(self) -> list[dict[str, Any]]:
        return [{"file": name} for network in self.networks for name in network.files]

    @property
    def card(self) -> dict[str, Any]:
        return {
            "simulated_scenes": self.scenes,
            "learnt_labels": any(np.any(net.targets > HARMLESS) for net in self.networks),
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
    """Test on the user's labelled attacks if there are any, and otherwise on simulated ones."""
    networks = read_networks(request)
    if request.scenes or not request.paths or not any(net.attack_labels for net in networks):
        scenes = request.scenes or DEFAULT_TEST_SCENES
        return Traffic(CLASSES, networks, scenes, mixed_rows(networks, scenes, request))
    classes, (network,) = with_labelled_attacks(networks, min_flows=0)
    rows = _rows_at(_as_scene(network), np.flatnonzero(network.targets != NOT_LEARNT), request, 0)
    return Traffic(classes, [network], 0, rows)


def mixed_rows(networks: Sequence[Network], scenes: int, request: Request) -> Rows:
    """Return the rows sorted by group, so that unshuffled folds mostly hold out whole groups."""
    sizes = np.array([len(network.flows) for network in networks])
    is_single = len(networks) == 1

    def as_recorded(index: int) -> Rows:
        network, rng = networks[index], Distributions(request.seed)
        quota = int(np.ceil(_REAL_ROWS * sizes[index] / sizes.sum()))
        chosen, group_ids = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for target in np.setdiff1d(network.targets, NOT_LEARNT):
            drawn = rng.numpy.permutation(np.flatnonzero(network.targets == target))
            chosen.append(np.sort(drawn[: quota if target == HARMLESS else _ROWS_PER_LABEL]))
            # A labelled attack may lie in one group, but every fold needs it, so spread it out.
            parts = np.arange(len(chosen[-1])) * (_TIME_RANGES if is_single else len(networks))
            is_spread = is_single or target != HARMLESS
            group_ids.append(parts // len(parts) if is_spread else np.full(len(parts), index))
        rows, groups = np.concatenate(chosen), np.concatenate(group_ids)
        order = np.argsort(rows)
        return _rows_at(_as_scene(network), rows[order], request, groups[order])

    def mixed(scene_number: int) -> Rows:
        rng = Distributions(request.seed, 1, scene_number)
        # Large networks are drawn more often, but not so often that they crowd out the others.
        index = rng.weighted(dict(enumerate(np.sqrt(sizes))))
        middle = int(rng.numpy.integers(sizes[index]))
        scene = mixed_scene(_around(networks[index], middle), rng)
        group = middle * _TIME_RANGES // sizes[0] if is_single else index
        return _rows_at(scene, _sample(scene, rng), request, group)

    parts = list(map(as_recorded, range(len(networks))))
    in_threads, steps = Parallel(-1, prefer="threads", return_as="generator"), Steps(scenes)
    for done, part in enumerate(in_threads(map(delayed(mixed), range(scenes))), 1):
        parts.append(part)
        if done % _SCENES_PER_MESSAGE == 0 or done == scenes:
            steps.log(done, f"scene {done} of {scenes} simulated")
    rows = Rows.joined(parts)
    return rows[np.argsort(rows.groups, kind="stable")]


def _as_scene(network: Network) -> Scene:
    return Scene(network.flows, network.targets, np.full(len(network.flows), REAL))


def _around(network: Network, middle: int) -> Scene:
    times_us = network.flows["start_us"]
    first = max(middle - _BACKGROUND_FLOWS // 2, 0)
    near_us = times_us[first : first + _BACKGROUND_FLOWS] - times_us[middle]
    rows = first + np.flatnonzero(np.abs(near_us) <= _BACKGROUND_US // 2)
    # Labelled attacks are not learnt here, because their windows are cut short.
    targets = np.where(network.targets[rows] == HARMLESS, HARMLESS, NOT_LEARNT)
    return Scene(network.flows.take(rows), targets, np.full(len(rows), REAL))


def _sample(scene: Scene, rng: Distributions) -> Array:
    """Draw equally many flows from each episode, so that a flood does not outweigh a slow scan."""
    chosen = []
    for episode in np.unique(scene.episodes):
        rows = np.flatnonzero((scene.episodes == episode) & (scene.targets != NOT_LEARNT))
        if episode == REAL:
            chosen.append(rng.numpy.permutation(rows)[:_REAL_ROWS_PER_SCENE])
        elif len(rows):
            # An episode is hardest to judge at its start, so early flows get more weight.
            weights = 1 / (np.arange(len(rows)) + 50)
            count = min(_ROWS_PER_EPISODE, len(rows))
            chosen.append(rng.numpy.choice(rows, count, False, weights / weights.sum()))
    return np.sort(np.concatenate(chosen))


def _rows_at(scene: Scene, rows: Array, request: Request, groups: Array | int) -> Rows:
    episodes = scene.episodes[rows]
    real = Origin.BACKGROUND if np.any(scene.episodes != REAL) else Origin.RECORDED
    origins = np.select(
        [episodes == REAL, episodes <= ATTACKS_PER_SCENE], [real, Origin.ATTACK], Origin.LOOKALIKE
    )
    return Rows(
        features=_features_at(scene.flows, rows, request.schema or "behaviour"),
        targets=scene.targets[rows],
        groups=np.broadcast_to(groups, len(rows)),
        origins=origins,
        fingerprints=flow_fingerprints(scene.flows.take(rows)),
    )


def _features_at(flows: Flows, rows: Array, schema: str) -> Table:
    timeline = Timeline.of(flows)
    pairs = zip(timeline.chunks, SCHEMAS[schema].tables(timeline), strict=True)
    return concat_tables([table[chunk.rows_at(rows)] for chunk, (_, table) in pairs])
