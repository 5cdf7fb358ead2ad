"""Read the real flows of the `traffic` data set by network, and give each flow a target class."""

import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.core.addresses import IPNetwork, is_within, parse_network
from nadscan.core.errors import InputError
from nadscan.core.flow import Array, Flows, Label, Mask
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
    plan: "_Plan"
    files: list[str]
    flows: Flows  # One timeline, so that windows carry across files as they do in a scan.
    attack_labels: list[str]
    targets: Array  # Each flow's class index, or NOT_LEARNT.
    # The number of flows of each incident that the bundled model found.
    left_out: list[int] = field(default_factory=list)

    def description(self) -> dict[str, Any]:
        is_left_out = (self.flows["label"] > Label.HARMLESS) & (self.targets == NOT_LEARNT)
        return {
            "network": self.plan.name,
            "credit": self.plan.credit,
            "flows": len(self.flows),
            "harmless_flows": int(np.sum(self.targets == HARMLESS)),
            "labelled_flows_left_out": int(is_left_out.sum()),
            "incidents_left_out": len(self.left_out),
            "flagged_flows_left_out": sum(self.left_out),
        }


def read_networks(request: Request) -> list[Network]:
    """Read each network, with targets only for its harmless flows. Damaged input is an error."""
    default = data_folder() / Dataset.TRAFFIC / "train"
    if not request.paths and not default.is_dir():
        raise InputError(f"name harmless traffic with --data, or put it in {default}")
    _log.info("reading the traffic")
    sources = find_sources(request.paths or [str(default)])
    networks, reports = [], []
    for plan, own in _split_by_network(sources, request.networks):
        loaded = read_sources(own, request.options).timed()
        reports += loaded.reports
        if not len(loaded.flows):
            loaded.explain_emptiness()
        if loaded.problems:
            raise InputError(loaded.problems[0])
        if np.all(loaded.flows["label"] == Label.UNSURE) and not plan.assume_harmless:
            raise InputError('labels must be "benign", "normal" or attack names, not numbers')
        files = sorted(Path(report.name).name for report in loaded.reports if report.used)
        targets = np.where(plan.harmless(loaded.flows), HARMLESS, NOT_LEARNT)
        networks.append(Network(plan, files, loaded.flows, loaded.attack_labels, targets))
    require_columns(reports, request.options)
    return networks


def without_flagged(network: Network) -> Network:
    """Leave out the flows that a scan flags, so that no attack is learnt as harmless."""
    _log.info(f"looking for attacks with the bundled {DEFAULT_MODEL} model")
    model = load_model(DEFAULT_MODEL).model
    targets, left_out = network.targets.copy(), []
    for incident in find_incidents(Timeline.of(network.flows), model).incidents:
        rows = incident.activity.members["index"]
        if len(rows := rows[targets[rows] == HARMLESS]):
            targets[rows] = NOT_LEARNT
            left_out.append(len(rows))
            if len(left_out) <= _MAX_INCIDENTS_NAMED:
                source = describe_hosts(incident.activity.tallies["sources"])
                flows = pluralise(len(rows), "flow")
                _log.warning(f"left out: {incident.class_name} from {source} ({flows})")
    if (more := len(left_out) - _MAX_INCIDENTS_NAMED) > 0:
        _log.warning(f"left out: {pluralise(more, 'more incident')}, which `nadscan scan` lists")
    return replace(network, targets=targets, left_out=left_out)


def with_labelled_attacks(
    networks: Sequence[Network], min_flows: int
) -> tuple[tuple[str, ...], list[Network]]:
    """Make a class of each attack label, after CLASSES. Return the classes and updated networks."""
    known = {normalise_name(name): name for name in CLASSES}
    networks = [replace(network, targets=network.targets.copy()) for network in networks]
    labelled: dict[str, list[tuple[Network, Array]]] = {}
    for network in networks:
        if len(network.attack_labels) == MAX_ATTACK_LABELS:
            raise InputError(f"there must be fewer than {MAX_ATTACK_LABELS} different labels")
        for code, label in enumerate(network.attack_labels, Label.FIRST_ATTACK):
            # The class `anomaly` is reserved for flows that only the novelty detector flags.
            new_name = f"labelled-{label}" if label == ANOMALY else label
            name = known.setdefault(normalise_name(label), new_name)
            rows = np.flatnonzero(network.flows["label"] == code)
            labelled.setdefault(name, []).append((network, rows))
    classes = CLASSES
    for name, parts in sorted(labelled.items()):
        if (count := sum(len(rows) for _, rows in parts)) < min_flows:
            _log.warning(f"left out: the label {name}, which has only {pluralise(count, 'flow')}")
            continue
        classes += (name,) * (name not in classes)
        for network, rows in parts:
            network.targets[rows] = classes.index(name)
    return classes, networks


@dataclass(frozen=True)
class _Plan:
    """One network's entry in the file that `--networks` names."""

    name: str
    credit: str | None = None
    patterns: Sequence[str] = ()
    assume_harmless: bool = False  # Also the rows with a label such as Background, or a number.
    exclude: Sequence[IPNetwork] = ()  # No flow of these hosts is learnt as harmless.

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "_Plan":
        patterns = ["*/" + pattern for pattern in _as_list(entry["files"])]
        exclude = [parse_network(str(host)) for host in _as_list(entry.get("exclude", []))]
        credit, background = entry.get("credit"), entry.get("assume_harmless") is True
        return cls(str(entry["name"]), credit and str(credit), patterns, background, exclude)

    def harmless(self, flows: Flows) -> Mask:
        is_excluded = is_within(flows, "src", self.exclude) | is_within(flows, "dst", self.exclude)
        limit = Label.UNSURE if self.assume_harmless else Label.HARMLESS
        return np.asarray((flows["label"] <= limit) & ~is_excluded)


def _split_by_network(sources: list[Source], path: str | None) -> list[tuple[_Plan, list[Source]]]:
    """Return each network's entry and files. A file goes to the first that matches it."""
    if not path:
        return [(_Plan("site"), sources)]
    try:
        entries = tomllib.loads(Path(path).read_text("utf-8-sig"))["network"]
        plans = list(map(_Plan.of, entries))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (KeyError, TypeError):
        raise InputError(f"{path}: each [[network]] needs a name and a list of files") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path}: not TOML: {error}") from None
    except ValueError as error:
        raise InputError(f"{path}: exclude: {error}") from None
    networks = []
    for plan in plans:
        own = [s for s in sources if any(fnmatchcase(f"/{s.path}", p) for p in plan.patterns)]
        if not own:
            raise InputError(f"{path}: no input belongs to the network {plan.name}")
        networks.append((plan, own))
        sources = [file for file in sources if file not in own]
    if sources:
        raise InputError(f"{sources[0].name}: no network in {path} lists this file")
    return networks


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
