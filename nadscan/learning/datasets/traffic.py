"""Build the `traffic` data set: real flows, with simulated episodes mixed in."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from nadscan.core.errors import InputError
from nadscan.core.flow import SECOND_US, Array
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
_MIN_HARMLESS, _MIN_LABELLED = 100, 40  # In flows.
_MAX_CLASSES = 24
_SCENES_PER_MESSAGE = 50
_Mix = tuple[tuple[str, ...], list[Network], int]  # The classes, networks and number of scenes.


class Origin(IntEnum):
    RECORDED = 0  # A real flow, among the flows that it was recorded with.
    BACKGROUND = 1  # A real flow in a scene.
    ATTACK = 2  # Simulated. An attack's first flows are taught as harmless.
    LOOKALIKE = 3


class Rows(NamedTuple):
    features: Table
    targets: Array
    groups: Array
    origins: Array
    fingerprints: Array


def load(request: Request) -> Examples:
    """The rows are sorted by group, so that unshuffled folds mostly hold out whole groups."""
    prepare = _for_training if request.for_training else _for_testing
    classes, networks, scenes = prepare(read_networks(request), request)
    parts = mixed_rows(networks, scenes, request) if scenes else [_all_rows(networks[0], request)]
    tables, *columns = zip(*parts, strict=True)
    targets, groups, origins, fingerprints = map(np.concatenate, columns)
    examples = Examples(
        dataset=Dataset.TRAFFIC,
        schema=request.schema or "behaviour",
        table=concat_tables(tables),
        column_sets=(behaviour.NAMES,),
        classes=classes,
        targets=targets,
        attack_types=Category.of(classes, targets),
        fingerprints=fingerprints,
        sources=[{"file": name} for network in networks for name in network.files],
        first_held_out=int(np.sum(groups < groups.max())),
        held_out="whole networks" if len(networks) > 1 else "whole stretches of time",
        groups=groups,
        origins=origins,
        card={
            "simulated_scenes": scenes,
            "learnt_labels": _has_attacks(networks),
            "networks": [network.description() for network in networks],
        },
    )
    return examples[np.argsort(groups, kind="stable")]


def group_names(examples: Examples) -> list[str]:
    if len(networks := examples.card["networks"]) > 1:
        return [network["network"] for network in networks]
    return [f"Stretch {index + 1} of {_TIME_RANGES}" for index in range(_TIME_RANGES)]


def _has_attacks(networks: Sequence[Network]) -> bool:
    return any(np.any(network.targets > HARMLESS) for network in networks)


def _for_training(networks: list[Network], request: Request) -> _Mix:
    classes = CLASSES
    if not request.keep_flagged:
        networks = list(map(without_flagged, networks))
    if request.learn_labels:
        classes, networks = with_labelled_attacks(networks, _MIN_LABELLED)
        if not _has_attacks(networks):
            raise InputError(f"--learn-labels needs {_MIN_LABELLED} flows with one attack label")
        if len(classes) > _MAX_CLASSES:
            raise InputError(f"the labels make {len(classes)} classes. The limit is {_MAX_CLASSES}")
    count = sum(np.sum(network.targets == HARMLESS) for network in networks)
    if count < _MIN_HARMLESS:
        raise InputError(f"training needs {_MIN_HARMLESS} harmless flows, and there are {count}")
    return classes, networks, request.scenes or DEFAULT_SCENES


def _for_testing(networks: list[Network], request: Request) -> _Mix:
    """Test on the user's labelled attacks if there are any, and otherwise on simulated ones."""
    if request.scenes or not request.paths or not any(net.attack_labels for net in networks):
        return CLASSES, networks, request.scenes or DEFAULT_TEST_SCENES
    return *with_labelled_attacks(networks, min_flows=0), 0


def _all_rows(network: Network, request: Request) -> Rows:
    return _rows_at(_as_scene(network), np.flatnonzero(network.targets != NOT_LEARNT), request, 0)


def mixed_rows(networks: Sequence[Network], scenes: int, request: Request) -> list[Rows]:
    """Return a sample of each network as it was recorded, and then one of each scene."""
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
    in_threads = Parallel(-1, prefer="threads", return_as="generator")
    steps = Steps(math.ceil(scenes / _SCENES_PER_MESSAGE))
    for done, part in enumerate(in_threads(map(delayed(mixed), range(scenes))), 1):
        parts.append(part)
        if done % _SCENES_PER_MESSAGE == 0 or done == scenes:
            steps.log(f"scene {done} of {scenes} simulated")
    return parts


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
    episodes, timeline = scene.episodes[rows], Timeline.of(scene.flows)
    real = Origin.BACKGROUND if np.any(scene.episodes != REAL) else Origin.RECORDED
    simulated = np.where(episodes <= ATTACKS_PER_SCENE, Origin.ATTACK, Origin.LOOKALIKE)
    tables = SCHEMAS[request.schema or "behaviour"].tables(timeline)
    pairs = zip(timeline.chunks, tables, strict=True)
    return Rows(
        features=concat_tables([table[chunk.rows_at(rows)] for chunk, (_, table) in pairs]),
        targets=scene.targets[rows],
        groups=np.broadcast_to(groups, len(rows)),
        origins=np.where(episodes == REAL, real, simulated),
        fingerprints=flow_fingerprints(scene.flows.take(rows)),
    )
