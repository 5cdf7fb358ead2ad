"""The real traffic of the `traffic` data set: each network's flows, and what to make of each."""

import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import Array, Flows, Label
from nadscan.core.formatting import pluralise
from nadscan.incidents.endpoints import describe_hosts
from nadscan.inputs.accounting import MAX_ATTACK_LABELS
from nadscan.inputs.loaded import require_columns
from nadscan.inputs.loader import read_sources
from nadscan.inputs.logs.dialects.base import normalise_name
from nadscan.inputs.sources import Source, find_sources
from nadscan.inputs.timeline import Timeline
from nadscan.learning.datasets.download import data_folder
from nadscan.learning.datasets.examples import Request
from nadscan.learning.names import Dataset
from nadscan.learning.simulate.episode import CLASSES, HARMLESS, NOT_LEARNT
from nadscan.model.bundled import DEFAULT_MODEL
from nadscan.model.model import ANOMALY
from nadscan.pipeline.batch import find_incidents
from nadscan.pipeline.settings import load_model

_MAX_INCIDENTS_NAMED = 10

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Network:
    name: str
    credit: str | None
    files: list[str]
    flows: Flows  # As one timeline, so that windows carry across files as they do in a scan.
    attack_labels: list[str]
    targets: Array  # For each flow a place among the classes, or NOT_LEARNT.
    # The number of flows of each incident that the bundled model found.
    left_out: list[int] = field(default_factory=list)

    def description(self) -> dict[str, Any]:
        return {
            "network": self.name,
            "credit": self.credit,
            "flows": len(self.flows),
            "harmless_flows": int(np.sum(self.targets == HARMLESS)),
            "labelled_flows_left_out": int(
                np.sum((self.flows["label"] > Label.HARMLESS) & (self.targets == NOT_LEARNT))
            ),
            "incidents_left_out": len(self.left_out),
            "flagged_flows_left_out": sum(self.left_out),
        }


def read_networks(request: Request) -> list[Network]:
    """Only harmless flows have a target yet. Any damage is an error."""
    usual = data_folder() / Dataset.TRAFFIC / "train"
    if not request.paths and not usual.is_dir():
        raise InputError(f"name harmless traffic with --data, or put it in {usual}")
    _log.info("reading the traffic")
    sources, networks = find_sources(request.paths or [str(usual)]), []
    reports = []
    for name, credit, own in _divided(sources, request.networks):
        reading = read_sources(own, request.options).timed()
        reports += reading.reports
        if not len(reading.flows):
            reading.explain_emptiness()
        if reading.problems:
            raise InputError(reading.problems[0])
        if np.all(reading.flows["label"] == Label.UNSURE):
            raise InputError(
                'no label is "benign", "normal" or the name of an attack. Numbers will not do'
            )
        files = sorted(Path(report.name).name for report in reading.reports if report.used)
        targets = np.where(reading.flows["label"] <= Label.HARMLESS, HARMLESS, NOT_LEARNT)
        networks.append(Network(name, credit, files, reading.flows, reading.attack_labels, targets))
    require_columns(reports, request.options)
    return networks


def without_flagged(network: Network) -> Network:
    """An attack that was learnt as harmless would make the model blind to its kind."""
    _log.info(f"looking for attacks with the bundled {DEFAULT_MODEL} model")
    incidents = find_incidents(
        Timeline.of(network.flows), load_model(DEFAULT_MODEL).model
    ).incidents
    targets, left_out = network.targets.copy(), []
    for incident in incidents:
        places = incident.activity.members["index"]
        if len(places := places[targets[places] == HARMLESS]):
            targets[places] = NOT_LEARNT
            left_out.append(len(places))
            if len(left_out) <= _MAX_INCIDENTS_NAMED:
                source, flows = (
                    describe_hosts(incident.activity.tallies["sources"]),
                    pluralise(len(places), "flow"),
                )
                _log.warning(f"left out: {incident.class_name} from {source} ({flows})")
    if (more := len(left_out) - _MAX_INCIDENTS_NAMED) > 0:
        _log.warning(f"left out: {pluralise(more, 'more incident')}, which `nadscan scan` lists")
    return replace(network, targets=targets, left_out=left_out)


def with_labelled_attacks(
    networks: Sequence[Network], fewest_flows: int
) -> tuple[tuple[str, ...], list[Network]]:
    """The classes, which begin with CLASSES, and the networks with targets among them."""
    known = {normalise_name(name): name for name in CLASSES}
    labelled: dict[str, list[tuple[int, Array]]] = {}
    for number, network in enumerate(networks):
        if len(network.attack_labels) == MAX_ATTACK_LABELS:
            raise InputError(f"there must be fewer than {MAX_ATTACK_LABELS} different labels")
        for code, label in enumerate(network.attack_labels, Label.FIRST_ATTACK):
            # `anomaly` is kept for what only the novelty guard flags.
            name = known.setdefault(
                normalise_name(label), f"labelled-{label}" if label == ANOMALY else label
            )
            places = np.flatnonzero(network.flows["label"] == code)
            labelled.setdefault(name, []).append((number, places))

    classes, targets = list(CLASSES), [network.targets.copy() for network in networks]
    for name, parts in sorted(labelled.items()):
        if (count := sum(len(places) for _, places in parts)) < fewest_flows:
            _log.warning(f"left out: the label {name}, which has only {pluralise(count, 'flow')}")
            continue
        classes += [name] * (name not in classes)
        for number, places in parts:
            targets[number][places] = classes.index(name)
    pairs = zip(networks, targets, strict=True)
    return tuple(classes), [replace(network, targets=own) for network, own in pairs]


def _divided(sources: list[Source], path: str | None) -> list[tuple[str, str | None, list[Source]]]:
    """Each network's name, credit and files. A file is the first network's that names it."""
    if not path:
        return [("site", None, sources)]
    try:
        entries = tomllib.loads(Path(path).read_text("utf-8-sig"))["network"]
        plans = [(str(one["name"]), one.get("credit"), _patterns(one["files"])) for one in entries]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (KeyError, TypeError):
        raise InputError(f"{path}: each [[network]] needs a name and a list of files") from None
    except ValueError as error:
        raise InputError(f"{path}: not TOML: {error}") from None
    networks = []
    for name, credit, patterns in plans:
        own = [one for one in sources if any(fnmatchcase(f"/{one.path}", p) for p in patterns)]
        if not own:
            raise InputError(f"{path}: no input belongs to the network {name}")
        networks.append((name, credit and str(credit), own))
        sources = [one for one in sources if one not in own]
    if sources:
        raise InputError(f"{sources[0].name}: no network of {path} names this file")
    return networks


def _patterns(files: str | list[str]) -> list[str]:
    return ["*/" + pattern for pattern in ([files] if isinstance(files, str) else files)]
