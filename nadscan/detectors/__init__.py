"""List the detectors, and choose those that run with a model."""

from typing import Any

from nadscan.detectors.base import Detector
from nadscan.detectors.classes import KNOWN_CLASSES
from nadscan.detectors.classifier.detector import FlowClassifier
from nadscan.detectors.floods.detector import Floods
from nadscan.detectors.indicators import INDICATOR
from nadscan.detectors.selection import NEIGHBOURS, SERVERS, SOURCES, TARGETS
from nadscan.model.model import Model

# These run beside any model of the `traffic` data set. The papers' models run alone.
TRAFFIC_DETECTORS: list[Detector[Any]] = [Floods(), SERVERS, SOURCES, TARGETS, NEIGHBOURS]
# With them, the model's verdicts of these classes are signs, and not findings of their own.
_SIGNS_ONLY = ("port-scan", "host-sweep", "password-guessing")


def detectors_for(model: Model) -> list[Detector[Any]]:
    if model.dataset != "traffic":
        return [FlowClassifier(model)]
    return [FlowClassifier(model, _SIGNS_ONLY), *TRAFFIC_DETECTORS]


def class_names(model: Model) -> list[str]:
    """Return the classes that a scan with this model can report."""
    return _names(detectors_for(model))


def all_class_names() -> list[str]:
    """Return the classes of every bundled model and every detector."""
    return [*KNOWN_CLASSES, *_names(TRAFFIC_DETECTORS), INDICATOR]


def _names(detectors: list[Detector[Any]]) -> list[str]:
    return list(dict.fromkeys(kind.name for detector in detectors for kind in detector.classes))
