"""List the detectors, and choose those that run with a model."""

from typing import Any

from nadscan.detectors.base import Detector
from nadscan.detectors.classes import KNOWN_CLASSES
from nadscan.detectors.classifier.detector import FlowClassifier
from nadscan.detectors.compromise.beacons import Beacons
from nadscan.detectors.compromise.dns_tunnels import DnsTunnels
from nadscan.detectors.compromise.icmp_tunnels import IcmpTunnels
from nadscan.detectors.compromise.spam import Spam
from nadscan.detectors.entities.disguised_scans import DisguisedScans
from nadscan.detectors.entities.guessing import SlowGuessing
from nadscan.detectors.entities.routine import RoutineTraffic
from nadscan.detectors.entities.scans import SlowScans
from nadscan.detectors.entities.sip import SipGuessing
from nadscan.detectors.floods.detector import Floods
from nadscan.model.model import Model

# These run beside any model of the `traffic` data set. The papers' models run alone.
TRAFFIC_DETECTORS: list[Detector[Any]] = [
    SlowScans(),
    DisguisedScans(),
    SlowGuessing(),
    SipGuessing(),
    Floods(),
    RoutineTraffic(),
    Beacons(),
    DnsTunnels(),
    IcmpTunnels(),
    Spam(),
]


def detectors_for(model: Model) -> list[Detector[Any]]:
    return [FlowClassifier(model), *(TRAFFIC_DETECTORS if model.dataset == "traffic" else ())]


def class_names(model: Model) -> list[str]:
    """Return the classes that a scan with this model can report."""
    return _names(detectors_for(model))


def all_class_names() -> list[str]:
    """Return the classes of every bundled model and every detector."""
    return [*KNOWN_CLASSES, *_names(TRAFFIC_DETECTORS)]


def _names(detectors: list[Detector[Any]]) -> list[str]:
    kinds = (kind for detector in detectors for kind in detector.classes if kind.severities)
    return list(dict.fromkeys(kind.name for kind in kinds))
